"""An OpenAI-compatible server on loopback, whose replies and troubles a test chooses."""

import base64
import io
import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from PIL import Image

CUT, HANG = "the connection is cut in the body", "no answer comes"


class Asked(NamedTuple):
    body: dict
    headers: dict

    @property
    def prompt(self):
        return self.body["messages"][-1]["content"][1]["text"]

    @property
    def image(self):
        url = self.body["messages"][-1]["content"][0]["image_url"]["url"]
        return Image.open(io.BytesIO(base64.b64decode(url.removeprefix("data:image/png;base64,"))))


def completion(content, finish_reason="stop", **message):
    return 200, {"choices": [{"message": {"content": content, **message}, "finish_reason": finish_reason}]}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.listings += 1
        self._send("/v1/models", self.server.listing)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        asked = Asked(body, {name.lower(): value for name, value in self.headers.items()})
        self.server.asked.append(asked)
        try:
            answer = self.server.troubles.pop(0)
        except IndexError:
            answer = self.server.reply(asked)
        self._send("/v1/chat/completions", answer)

    def _send(self, path, answer):
        """`answer` is a reply's text, a status with a body, CUT or HANG."""
        self.close_connection = answer in (CUT, HANG)
        if answer == HANG:
            self.server.closing.wait()
            return
        status, body = completion(answer) if isinstance(answer, str) else answer
        if self.path != path:
            status, body = 404, {"detail": "Not Found"}
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("Retry-After", "0.001")
            self.send_header("Location", self.server.location)
            self.end_headers()
            self.wfile.write(content[:9] if answer == CUT else content)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, port):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url, self.location = f"http://127.0.0.1:{self.server_port}/v1", "/moved"
        self.asked, self.listings, self.closing = [], 0, threading.Event()
        self.troubles, self.reply = [], lambda asked: "Yes"
        self.lists("mock")

    def lists(self, *names):
        self.listing = 200, {"data": [{"id": name} for name in names]}

    def stop(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


@contextmanager
def serving(port=0):
    server = Server(port)
    threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
    try:
        yield server
    finally:
        server.stop()
