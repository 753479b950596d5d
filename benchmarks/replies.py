"""A model whose replies are kept on disk, so that a benchmark's rerun is free."""

import asyncio
import hashlib
import json
import sqlite3
import threading
from collections.abc import Coroutine, Sequence
from pathlib import Path
from typing import Any

from app.models.language_model import CallFailed
from app.models.local import LocalModel
from app.models.openai import OpenAIModel
from app.models.retry import with_retries
from app.settings import Settings
from casebook.schemas.llm import LlmSpec
from casebook.schemas.prompt import Prompt

CACHE = Path(__file__).parent.parent / ".cache" / "replies.sqlite"
LOCAL_CONCURRENCY = 256


class CachedModel:
    """Greedy replies, for any thread. The model is local unless `llm` has a `base_url`."""

    def __init__(self, llm: LlmSpec, path: Path = CACHE) -> None:
        precision = None if llm.base_url else Settings().local_precision
        self._model = (
            LocalModel(llm.model, llm.max_output_tokens, precision=precision)
            if precision
            else OpenAIModel(llm)
        )
        self._identity = [llm.base_url, llm.model, llm.api, llm.max_output_tokens, llm.extra_body]
        self._identity.append(precision)
        self._slots = asyncio.Semaphore(llm.concurrency if llm.base_url else LOCAL_CONCURRENCY)
        self._backoff = Settings().backoff_seconds
        path.parent.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS replies (key BLOB PRIMARY KEY, text TEXT) WITHOUT ROWID"
        )
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def replies(self, prompts: Sequence[Prompt]) -> list[str]:
        return self._run(self._replies(prompts))

    def close(self) -> None:
        self._run(self._model.aclose())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._db.close()

    def _run(self, work: Coroutine[Any, Any, Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _replies(self, prompts: Sequence[Prompt]) -> list[str]:
        keys = [self._key(prompt) for prompt in prompts]
        missing = {k: p for k, p in zip(keys, prompts, strict=True) if self._stored(k) is None}
        # In this order, neighbours share the longest prefixes.
        ordered = sorted(missing.items(), key=lambda item: item[1].text)
        # Calls in flight are paid for, so they are stored before any failure is raised.
        failures: list[CallFailed] = []
        await asyncio.gather(*(self._fetch(key, prompt, failures) for key, prompt in ordered))
        if failures:
            raise failures[0]
        return [self._stored(key) for key in keys]

    async def _fetch(self, key: bytes, prompt: Prompt, failures: list[CallFailed]) -> None:
        async with self._slots:
            if failures:
                return
            try:
                reply = await with_retries(lambda: self._model.complete(prompt, 0), self._backoff)
            except CallFailed as failure:
                failures.append(failure)
            else:
                self._db.execute("INSERT OR IGNORE INTO replies VALUES (?, ?)", (key, reply.text))

    def _key(self, prompt: Prompt) -> bytes:
        sent = prompt.text if prompt.format == "text" else prompt.messages
        return hashlib.sha256(json.dumps([self._identity, sent]).encode()).digest()[:16]

    def _stored(self, key: bytes) -> str | None:
        found = self._db.execute("SELECT text FROM replies WHERE key = ?", (key,)).fetchone()
        return found and found[0]
