"""`/metrics`, `/healthz` and `/readyz` over HTTP."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import ThreadingHTTPServer
from typing import Any
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, MetricsHandler

from stream_monitor.status import Status
from throughput_core.errors import UserError, printable, setting

log = logging.getLogger(__name__)

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 9780
MAX_CONNECTIONS = 16


class _Server(ThreadingHTTPServer):
    """Each connection takes a file, so one too many closes the one that has been silent longest."""

    request_queue_size = 128

    def __init__(self, host: str, port: int, metrics: CollectorRegistry, status: Status) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.status = status
        self.has_asked: dict[socket.socket, bool] = {}  # The open connections, oldest first.
        self._closed = threading.Condition()
        super().__init__((host, port), _Handler.factory(metrics))

    def process_request(self, request: Any, client_address: Any) -> None:
        with self._closed:
            if len(self.has_asked) >= MAX_CONNECTIONS:
                with suppress(OSError):
                    min(self.has_asked, key=self.has_asked.__getitem__).shutdown(socket.SHUT_RDWR)
                self._closed.wait()
            self.has_asked[request] = False
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        with self._closed:
            super().close_request(request)
            self.has_asked.pop(request, None)
            self._closed.notify()


class _Handler(MetricsHandler):
    server: _Server
    timeout = 10

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        self.server.has_asked[self.request] = True
        path, status = self.path.partition("?")[0], self.server.status
        if path == "/metrics":
            super().do_GET()
        elif path in ("/healthz", "/readyz"):
            trouble = status.why_not_healthy if path == "/healthz" else status.why_not_ready
            self._answer(503 if trouble else 200, trouble or "ok")
        else:
            self._answer(404, "try /metrics, /healthz or /readyz")

    def _answer(self, code: int, text: str) -> None:
        self.send_response(code)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.end_headers()
        self.wfile.write(f"{text}\n".encode())


@contextmanager
def serving(listen: str | None, metrics: CollectorRegistry, status: Status) -> Iterator[None]:
    host, port = _address(listen) if listen else (DEFAULT_HOST, DEFAULT_PORT)
    try:
        server = _Server(host, port, metrics, status)
    except OSError as error:
        if listen:
            raise UserError(f"cannot listen on {printable(listen)}: {error.strerror}") from error
        log.warning("port %d is taken, so another is used; %s chooses one", port, setting("listen"))
        server = _Server(host, 0, metrics, status)
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        log.info("metrics at http://%s:%d/metrics", f"[{host}]" if ":" in host else host, server.server_port)
        try:
            yield
        finally:
            server.shutdown()


def _address(listen: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(f"//{listen}")
        if parts.port is not None:
            return parts.hostname or DEFAULT_HOST, parts.port
    raise UserError(f"{setting('listen')} takes HOST:PORT or off, not '{printable(listen)}'")
