"""HTTP servers that run on a thread of the test's own process."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    """Its client may hang up, or be killed, at any point in a request."""

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def body(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionAbortedError
        return body

    def answer(self, value, status=200, headers=()):
        self.send(
            json.dumps(value).encode(), status, [("Content-Type", "application/json"), *headers]
        )

    def send(self, body, status=200, headers=()):
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class HttpServer(ThreadingHTTPServer):
    # A cluster's gateways connect at once, and the default backlog is 5.
    request_queue_size = 256


@contextmanager
def serving(handler, state=None, host="127.0.0.1"):
    """Gives the URL of a server whose handler finds `state` as `self.server.state`."""
    with HttpServer((host, 0), handler) as server:
        server.state = state
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://{host}:{server.server_port}"
        finally:
            server.shutdown()
