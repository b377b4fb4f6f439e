"""How to reach Kafka, and what to tell the user when that fails."""

import logging
import re
import ssl
import threading
import traceback
from collections.abc import Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from kafka.errors import KafkaConfigurationError, KafkaError
from kafka.net.compat import KafkaNetClient
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

from throughput_core.errors import StoppedError, UserError, printable

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Connection:
    hosts: str
    _: KW_ONLY
    tls: bool = False
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    key_password: str | None = field(default=None, repr=False)
    sasl_mechanism: str | None = None
    sasl_username: str | None = None
    sasl_password: str | None = field(default=None, repr=False)
    options: Mapping[str, Any] = field(default_factory=dict)  # From `parse_options`.

    def options_among(self, names: Collection[str]) -> dict[str, Any]:
        return {name: value for name, value in self.options.items() if name in names}

    def connect(self, client: Callable[..., Any], stop: threading.Event, **own_settings: Any) -> Any:
        """Wait for an absent broker, but give up on one that refuses us."""
        networks: list[_Network] = []

        def new_network(**settings: Any) -> _Network:
            networks.append(_Network(**settings))
            return networks[-1]

        settings, attempts = self._settings() | own_settings, 0
        while not stop.is_set():
            try:
                return client(kafka_client=new_network, **settings)
            except (KafkaConfigurationError, AssertionError) as error:
                raise UserError(f"the Kafka options do not fit together: {error}") from error
            except ValueError as error:
                raise UserError(f"cannot use the Kafka servers '{printable(self.hosts)}': {error}") from error
            except KafkaError as error:
                while networks:
                    networks[-1].close()  # A client that fails to start leaves its thread and files open.
                    self.check_welcome(networks.pop(), error)
                if attempts % 10 == 0:
                    hint = "" if settings["security_protocol"] == "SASL_SSL" else " (does it need TLS or SASL?)"
                    log.warning("waiting for Kafka: no broker answers at %s%s", self.hosts, hint)
                attempts += 1
                stop.wait(0.5)
        raise StoppedError

    def check_welcome(self, network: Any, error: Exception | None = None) -> None:
        """Raise if a client's broker, or its certificate, has been rejected."""
        if refusal := network._manager.refusal or _refusal_in(error):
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
        }
        if uses_tls:
            settings["ssl_context"] = self._tls_context()
        if self.sasl_mechanism or self.sasl_username:
            if not (self.sasl_mechanism and self.sasl_username and self.sasl_password):
                raise UserError(
                    "SASL needs a mechanism, a user name, and a password from a file or STREAM_MONITOR_SASL_PASSWORD"
                )
            if self.sasl_mechanism == "PLAIN" and not uses_tls:
                log.warning("SASL PLAIN without TLS sends the password unencrypted")
            settings["sasl_mechanism"] = self.sasl_mechanism
            settings |= {"sasl_plain_username": self.sasl_username, "sasl_plain_password": self.sasl_password}
        return settings

    def _tls_context(self) -> ssl.SSLContext:
        file = self.ca_file
        try:
            context = ssl.create_default_context(cafile=file)
            if file:  # Python 3.13 wants extensions of a CA that `openssl req -x509` does not add.
                context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            if file := self.cert_file:
                context.load_cert_chain(file, self.key_file, self.key_password or "")
        except OSError as error:
            raise UserError(f"cannot load the TLS certificate {file}, or its key: {error.strerror}") from error
        return context


class _Manager(KafkaConnectionManager):  # type: ignore[misc]
    """kafka-python retries a refused connection for ever, and only logs why."""

    refusal: str | None = None

    async def _connect(self, node: Any, connection: Any, **more: Any) -> None:
        connection.close_future.add_errback(self._note)
        await super()._connect(node, connection, **more)

    def _note(self, error: Exception) -> None:
        self.refusal = _refusal_in(error) or self.refusal

    async def _build_transport(self, node: Any, **more: Any) -> Any:
        try:
            return await super()._build_transport(node, **more)
        except KafkaError as error:
            # It never closes a socket that failed to connect, which a cycle through these frames then keeps open.
            traceback.clear_frames(error.__traceback__)
            raise


class _Network(KafkaNetClient):  # type: ignore[misc]
    def __init__(self, **settings: Any) -> None:
        selector = NetworkSelector(**settings)
        super().__init__(selector, _Manager(selector, **settings))
        # kafka-python 3.0 accepts this, but does not pass it on to its metadata requests.
        self.cluster.config["allow_auto_create_topics"] = settings["allow_auto_create_topics"]


def _refusal_in(error: Exception | None) -> str | None:
    text = repr(error).lower() + str(error).lower()
    if untrusted := re.search(r"certificate verify failed[^(]*", text):
        why = printable(untrusted[0].strip())
        return f"its TLS certificate is not trusted ({why}): check the CA and the host name"
    if "alert" in text and ("certificate" in text or "unknown ca" in text):
        return "it refused our TLS client certificate, or wants one"
    if "unsupportedsaslmechanism" in text:
        return "it does not offer this SASL mechanism"
    if "saslauthenticationfailed" in text:
        return "SASL authentication failed: wrong user name or password"
    return None
