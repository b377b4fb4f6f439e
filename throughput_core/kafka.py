"""How to reach Kafka, and what to tell the user when that fails."""

import logging
import ssl
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from kafka.errors import KafkaError
from kafka.net.compat import KafkaNetClient

from throughput_core.errors import UserError, printable

log = logging.getLogger(__name__)

Client = TypeVar("Client")


class StoppedError(Exception):
    """The user stopped the program while it waited for Kafka."""


@dataclass(frozen=True)
class Connection:
    hosts: str
    tls: bool = False
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    key_password: str | None = field(default=None, repr=False)
    sasl_mechanism: str | None = None
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)

    def connect(self, client: Callable[..., Client], stop: threading.Event, **settings: Any) -> Client:
        """Wait for an absent broker, but give up on one that refuses us."""
        settings |= self._settings()
        attempts = 0
        while not stop.is_set():
            _COMPLAINTS.refusal = None
            try:
                return client(**settings)
            except KafkaError as error:
                self.check_welcome(error)
                if attempts % 10 == 0:
                    hint = "" if settings["security_protocol"] == "SASL_SSL" else " (does it need --tls or SASL?)"
                    log.warning("waiting for Kafka: no broker answers at %s%s", self.hosts, hint)
                attempts += 1
                stop.wait(0.5)
            except ValueError as error:
                raise UserError(f"--kafka takes HOST:PORT[,HOST:PORT...], not '{self.hosts}'") from error
        raise StoppedError

    def check_welcome(self, error: Exception | None = None) -> None:
        """Raise if the broker, or its certificate, has been rejected since the last check."""
        if error:
            _COMPLAINTS.note(repr(error))
        refusal, _COMPLAINTS.refusal = _COMPLAINTS.refusal, None
        if refusal:
            raise UserError(f"Kafka at {self.hosts}: {refusal}") from error

    def _settings(self) -> dict[str, Any]:
        uses_tls = bool(self.tls or self.ca_file or self.cert_file)
        settings: dict[str, Any] = {
            "bootstrap_servers": [host.strip() for host in self.hosts.split(",")],
            "security_protocol": ("SASL_" if self.sasl_mechanism else "") + ("SSL" if uses_tls else "PLAINTEXT"),
            "client_id": "stream-monitor",
            "bootstrap_timeout_ms": 3000,
            "reconnect_backoff_max_ms": 1000,
            "metrics_enabled": False,
            "kafka_client": _NetClient,
        }
        if uses_tls:
            settings["ssl_context"] = self._tls_context()
        if self.sasl_mechanism or self.sasl_username:
            if not (self.sasl_mechanism and self.sasl_username and self.sasl_password):
                raise UserError(
                    "SASL needs --sasl-mechanism, --sasl-username, and a password from "
                    "--sasl-password-file or STREAM_MONITOR_SASL_PASSWORD"
                )
            if self.sasl_mechanism == "PLAIN" and not uses_tls:
                log.warning("SASL PLAIN without --tls sends the password unencrypted")
            settings["sasl_mechanism"] = self.sasl_mechanism
            settings |= {"sasl_plain_username": self.sasl_username, "sasl_plain_password": self.sasl_password}
        return settings

    def _tls_context(self) -> ssl.SSLContext:
        file = self.ca_file
        try:
            context = ssl.create_default_context(cafile=file)
            if file := self.cert_file:
                context.load_cert_chain(file, self.key_file, self.key_password or "")
        except OSError as error:
            raise UserError(f"cannot load the TLS certificate {file}, or its key: {error.strerror}") from error
        return context


class _NetClient(KafkaNetClient):  # type: ignore[misc]
    """kafka-python 3.0 accepts `allow_auto_create_topics`, but does not pass it on to its metadata requests."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.cluster.config["allow_auto_create_topics"] = settings["allow_auto_create_topics"]


class _Complaints(logging.Handler):
    """kafka-python retries a refused connection and only logs why, so its log is read here."""

    refusal: str | None = None

    def emit(self, record: logging.LogRecord) -> None:
        self.note(record.getMessage())

    def note(self, text: str) -> None:
        lowered = text.lower()
        if "certificate verify failed" in lowered:
            why = printable(text[lowered.index("certificate verify failed") :].split(" (_ssl")[0])
            self.refusal = f"its TLS certificate is not trusted ({why}): check --tls-ca and the host name"
        elif "alert" in lowered and ("certificate" in lowered or "unknown ca" in lowered):
            self.refusal = "it refused our TLS client certificate: check --tls-cert and --tls-key"
        elif "unsupportedsaslmechanism" in lowered:
            self.refusal = "it does not offer this SASL mechanism: check --sasl-mechanism"
        elif "saslauthenticationfailed" in lowered:
            self.refusal = "SASL authentication failed: wrong user name or password"


_COMPLAINTS = _Complaints(logging.WARNING)
logging.getLogger("kafka").addHandler(_COMPLAINTS)
logging.getLogger("kafka").propagate = False
