"""Stands before a model's server and keeps each reply on disk, so that a rerun is free."""

import hashlib
import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx


@contextmanager
def stored_replies(base_url: str, folder: Path, most_tokens: int) -> Iterator[str]:
    """Yields a base URL that answers as `base_url` does. Use it only for greedy replies.

    Replies end at `most_tokens`, since on a processor one that rambles takes many minutes.
    """
    folder.mkdir(parents=True, exist_ok=True)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            file = folder / hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()
            if file.exists():
                self._send(200, file.read_bytes())
                return
            capped = body | {"max_tokens": min(body.get("max_tokens") or most_tokens, most_tokens)}
            reply = httpx.post(base_url + self.path, json=capped, timeout=None)
            if reply.is_success:
                # Renamed into place, so that a stopped run leaves no half reply.
                draft = file.with_suffix(f".{threading.get_ident()}")
                draft.write_bytes(reply.content)
                draft.replace(file)
            self._send(reply.status_code, reply.content)

        def _send(self, status: int, content: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_: object) -> None:
            """A line for each call would bury the progress."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
