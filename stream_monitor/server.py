"""`/metrics`, `/healthz` and `/readyz` over HTTP."""

import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import ThreadingHTTPServer
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, MetricsHandler

from stream_monitor.status import Status
from throughput_core.errors import UserError, printable

log = logging.getLogger(__name__)

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 9780


@contextmanager
def serving(listen: str | None, metrics: CollectorRegistry, status: Status) -> Iterator[None]:
    class Handler(MetricsHandler):
        registry = metrics
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            with suppress(ConnectionError):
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

    host, port = _address(listen) if listen else (DEFAULT_HOST, DEFAULT_PORT)

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = Server((host, port), Handler)
    except OSError as error:
        if listen:
            raise UserError(f"cannot listen on {printable(listen)}: {error.strerror}") from error
        log.warning("port %d is taken, so another is used; --listen chooses one", port)
        server = Server((host, 0), Handler)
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
    raise UserError(f"--listen takes HOST:PORT or off, not '{printable(listen)}'")
