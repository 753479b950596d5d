"""The local model behind a loopback `/completions` route, with each reply kept on disk."""

import asyncio
import hashlib
import json
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from app.models.language_model import CallFailed, Reply
from app.models.local import LocalModel
from casebook.schemas.prompt import Prompt

CONCURRENCY = 16
"""Enough to share the reading of the weights. More only adds attention over masked tokens."""


class StoredModel:
    """Greedy replies, for any thread. Several processes may share one file."""

    def __init__(self, name: str, precision: str, path: Path) -> None:
        self.name, self.precision = name, precision
        self.computed = 0
        self._model = LocalModel(name, precision=precision)
        self._lock = threading.Lock()
        path.parent.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS replies (key BLOB PRIMARY KEY, reply TEXT) WITHOUT ROWID"
        )

    def reply(self, text: str, stop: Sequence[str], cap: int) -> Reply:
        asked = json.dumps([self.name, self.precision, text, list(stop), cap])
        key = hashlib.sha256(asked.encode()).digest()[:16]
        with self._lock:
            found = self._db.execute("SELECT reply FROM replies WHERE key = ?", (key,)).fetchone()
        if found:
            return Reply(**json.loads(found[0]))
        prompt = Prompt(messages=(), text=text, format="text", stop=tuple(stop), reply_tokens=cap)
        reply = asyncio.run(self._model.complete(prompt, 0))
        with self._lock:
            self.computed += 1
            stored = (key, json.dumps(asdict(reply)))
            self._db.execute("INSERT OR IGNORE INTO replies VALUES (?, ?)", stored)
        return reply

    def close(self) -> None:
        self._db.close()


@contextmanager
def serving(model: StoredModel) -> Iterator[dict]:
    """Yields a job's `llm`. In the `text` format, it answers as the endpoint `local` does."""
    with _Server(model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield {
                "base_url": f"http://127.0.0.1:{server.server_port}/v1",
                "model": model.name,
                "api": "completions",
                "concurrency": CONCURRENCY,
                "timeout": 3600,
            }
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, model: StoredModel) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "prompt" not in body or body.get("temperature"):
            self._send(400, {"error": {"message": "Only greedy text completions are stored."}})
            return
        try:
            reply = self.server.model.reply(
                body["prompt"], body.get("stop", ()), body["max_tokens"]
            )
        except CallFailed as failure:
            self._send(400, {"error": {"message": failure.message}})
            return
        # The client takes an empty reply at its cap for thinking, and would raise the cap.
        finish = "length" if reply.cut_off and reply.text else "stop"
        usage = {"prompt_tokens": reply.prompt_tokens, "completion_tokens": reply.completion_tokens}
        choice = {"text": reply.text, "finish_reason": finish}
        self._send(200, {"choices": [choice], "usage": usage})

    def _send(self, status: int, document: dict) -> None:
        content = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_: object) -> None:
        """A line for each call would bury the progress."""
