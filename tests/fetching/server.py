"""A loopback server that stands in for the datasets' hosts and for the hub, and misbehaves on request."""

import hashlib
import json
import re
import threading
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote, urlsplit


class Sent(NamedTuple):
    path: str
    start: int
    size: int


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.ranges = self.versions = self.lengths = True
        self.faults = defaultdict(list)  # by path, one for each request: a status, ("cut", n) or ("stall", n)
        self.denials = {}  # by a part of the path: a status and headers, for every request
        self.asked, self.sent, self.connections = [], [], 0
        self.stalled, self.closing = threading.Event(), threading.Event()
        self.silent = False
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def publish(self, url, content):
        """Gives the path at which a mirror has it."""
        self.files[path := "/" + url.partition("://")[2]] = content
        return path

    def publish_model(self, name, folder):
        paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
        commit = _digest(b"".join(files.values()))
        siblings = [{"rfilename": file} for file in files]
        info = {"id": name, "sha": commit, "tags": ["license:mit"], "siblings": siblings}
        tree = [
            {"type": "file", "path": file, "size": len(content), "oid": _digest(content)}
            for file, content in files.items()
        ]
        for ending in ("", "/revision/main", f"/revision/{commit}"):
            self.files[f"/api/models/{name}{ending}"] = json.dumps(info).encode()
        self.files[f"/api/models/{name}/tree/{commit}"] = json.dumps(tree).encode()
        self.files |= {f"/{name}/resolve/{commit}/{file}": content for file, content in files.items()}
        return commit

    def downloads(self, part=""):
        return [one for one in self.sent if part in one.path and not one.path.startswith("/api/")]

    def handle_error(self, request, client_address):
        """A client that has seen enough hangs up."""


def _digest(content):
    return hashlib.sha1(content).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        self.server.connections += 1
        super().setup()

    def do_GET(self):
        server, path = self.server, unquote(urlsplit(self.path).path)
        if server.closing.is_set():  # for a connection that was kept alive
            raise ConnectionResetError
        server.asked.append(path)
        if server.silent:
            server.closing.wait()
            return
        for part, (status, headers) in server.denials.items():
            if part in path:
                self._start(status, headers | {"Content-Length": 0})
                return
        fault = server.faults[path].pop(0) if server.faults[path] and self.command == "GET" else None
        if path not in server.files or isinstance(fault, int):
            self._start(fault or 404, {"Content-Length": 0})
            return
        content = server.files[path]
        status, start, end, headers = 200, 0, len(content), {}
        if server.ranges and (match := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            status, start, end = 206, int(match[1]), int(match[2]) + 1 if match[2] else end
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(content)}"
            if start >= len(content):
                self._start(416, {"Content-Length": 0})
                return
        if server.versions:
            headers["ETag"] = f'"{_digest(content)}"'
        if match := re.search(r"/resolve/(\w+)/", path):
            headers["X-Repo-Commit"] = match[1]
        self._start(status, headers | ({"Content-Length": end - start} if server.lengths else {}))
        if self.command == "GET":
            self._send(path, start, content[start:end], fault)

    do_HEAD = do_GET

    def _start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _send(self, path, start, body, fault):
        kind, size = fault or (None, len(body))
        self.close_connection = bool(fault) or not self.server.lengths
        self.server.sent.append(Sent(path, start, len(body[:size])))
        with suppress(ConnectionError):
            self.wfile.write(body[:size])
        if kind == "stall":
            self.server.stalled.set()
            self.server.closing.wait()

    def log_message(self, *_):
        pass
