"""A webhook's receiver on loopback, which checks signatures as its owner would."""

import base64
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from standardwebhooks import Webhook

SECRET = "whsec_" + base64.b64encode(b"0123456789abcdef0123456789abcdef").decode()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        message = Webhook(SECRET).verify(body, dict(self.headers))
        status = receiver.statuses.pop(0) if receiver.statuses else 204
        receiver.received.append((self.headers["webhook-id"], message))
        if status is None:
            receiver.stopped.wait()
            return
        self.send_response_only(status)
        self.end_headers()


class Receiver(ThreadingHTTPServer):
    """Answers with each of `statuses` in turn, and then with 204. For None it says nothing."""

    def __init__(self, *statuses):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.statuses = list(statuses)
        self.received = []
        self.stopped = threading.Event()
        self.spec = {"url": f"http://127.0.0.1:{self.server_port}/hook", "secret": SECRET}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.stopped.set()
        self.shutdown()
        self.server_close()
