"""A model whose replies are kept on disk, so that a benchmark's rerun is free."""

import asyncio
import hashlib
import json
import sqlite3
from collections.abc import Sequence
from pathlib import Path

from app.domain.prompt import Prompt
from app.models.language_model import CallFailed, Fault, LanguageModel

CACHE = Path(__file__).parent.parent / ".cache" / "replies.sqlite"


class CachedModel:
    """Greedy replies. `identity` holds whatever else decides them: the model's name, its cap."""

    def __init__(
        self, model: LanguageModel, identity: object, concurrency: int = 256, path: Path = CACHE
    ) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.calls = 0
        """Every reply asked for. One from the disk counts: a user would have paid for it."""
        self._model = model
        self._identity = identity
        self._slots = asyncio.Semaphore(concurrency)
        self._loop = asyncio.new_event_loop()
        self._db = sqlite3.connect(path, timeout=60, isolation_level=None)
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS replies (key BLOB PRIMARY KEY, text TEXT) WITHOUT ROWID"
        )

    def replies(self, prompts: Sequence[Prompt]) -> list[str]:
        self.calls += len(prompts)
        keys = [self._key(prompt) for prompt in prompts]
        missing = {k: p for k, p in zip(keys, prompts, strict=True) if self._stored(k) is None}
        if missing:
            self._loop.run_until_complete(self._fetch_all(missing))
        return [self._stored(key) for key in keys]

    def remember(self, prompt: Prompt, text: str) -> None:
        self._db.execute("INSERT OR IGNORE INTO replies VALUES (?, ?)", (self._key(prompt), text))

    def close(self) -> None:
        self._loop.run_until_complete(self._model.aclose())
        self._loop.close()
        self._db.close()

    def _key(self, prompt: Prompt) -> bytes:
        sent = prompt.text if prompt.format == "text" else prompt.messages
        return hashlib.sha256(json.dumps([self._identity, sent]).encode()).digest()[:16]

    def _stored(self, key: bytes) -> str | None:
        found = self._db.execute("SELECT text FROM replies WHERE key = ?", (key,)).fetchone()
        return found and found[0]

    async def _fetch_all(self, prompts: dict[bytes, Prompt]) -> None:
        # In this order, neighbours share the longest prefixes.
        ordered = sorted(prompts.values(), key=lambda prompt: prompt.text)
        # Calls in flight are paid for, so they are stored before any failure is raised.
        failures: list[CallFailed] = []
        await asyncio.gather(*(self._fetch(prompt, failures) for prompt in ordered))
        if failures:
            raise failures[0]

    async def _fetch(self, prompt: Prompt, failures: list[CallFailed]) -> None:
        async with self._slots:
            while not failures:
                try:
                    self.remember(prompt, (await self._model.complete(prompt, 0)).text)
                    return
                except CallFailed as failure:
                    if failure.fault is not Fault.ADAPTED:
                        failures.append(failure)
