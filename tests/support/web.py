"""A server on loopback whose answers a test scripts."""

import json
import math
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.path, time.monotonic()))
        status, headers, body = self.server.answer(self)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            for chunk in [body] if isinstance(body, bytes) else body:
                self.wfile.write(chunk)

    do_HEAD = do_POST = do_PUT = do_DELETE = do_GET

    def log_message(self, *_):
        pass


def completion(chances=None, text="", finish="stop", usage=None, **message):
    """A chat completion whose first token has these chances. Without a text, it says the likeliest."""
    listed = [{"token": token, "logprob": math.log(chance)} for token, chance in (chances or {}).items()]
    first = max(listed, key=lambda each: each["logprob"], default={})
    choice = {"message": {"content": text or first.get("token"), **message}, "finish_reason": finish}
    choice["logprobs"] = {"content": [first | {"top_logprobs": listed}]} if chances else None
    return 200, {"Content-Type": "application/json"}, json.dumps({"choices": [choice], "usage": usage}).encode()


@contextmanager
def serving(answer, port=0):
    """`answer` takes the request, and gives a status, headers, and a body or its chunks."""
    with ThreadingHTTPServer(("127.0.0.1", port), _Handler) as server:
        server.answer, server.requests, server.url = answer, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
