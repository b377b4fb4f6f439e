"""The client settings that users may change. The delivery promise rests on the others."""

import difflib
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import msgspec

from throughput_core.errors import UserError, printable

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


def _counts(names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), _Count)


_SHARED = _counts(
    "bootstrap_timeout_ms connections_max_idle_ms metadata_max_age_ms "
    "receive_buffer_bytes receive_message_max_bytes reconnect_backoff_max_ms reconnect_backoff_ms "
    "request_timeout_ms retry_backoff_ms send_buffer_bytes"
) | {
    "client_dns_lookup": Literal["use_all_dns_ips", "resolve_canonical_bootstrap_servers_only"],
    "client_id": str,
    "max_in_flight_requests_per_connection": Annotated[int, msgspec.Meta(ge=1)],
}
CONSUMER_OPTIONS = (
    _SHARED
    | _counts(
        "fetch_max_bytes fetch_max_wait_ms fetch_min_bytes heartbeat_interval_ms max_partition_fetch_bytes "
        "max_poll_interval_ms session_timeout_ms"
    )
    | {"check_crcs": bool, "client_rack": str, "isolation_level": Literal["read_committed", "read_uncommitted"]}
)
PRODUCER_OPTIONS = (
    _SHARED
    | _counts("batch_size delivery_timeout_ms linger_ms max_block_ms max_request_size")
    | {"compression_type": Literal["none", "gzip", "snappy", "lz4", "zstd"], "enable_idempotence": bool}
)


def parse_options(pairs: Iterable[str]) -> dict[str, Any]:
    """No error repeats a value, as it might be a secret.

    >>> parse_options(["linger.ms=20", "enable_idempotence=False", "compression.type=none"])
    {'linger_ms': 20, 'enable_idempotence': False, 'compression_type': None}
    """
    known, options = CONSUMER_OPTIONS | PRODUCER_OPTIONS, {}
    for pair in pairs:
        written, equals, value = pair.partition("=")
        key = written.strip().lower().replace(".", "_").replace("-", "_")
        if not equals:
            raise UserError("a Kafka option is written KEY=VALUE")
        if key.startswith(("sasl", "ssl", "security")):
            raise UserError(f"'{printable(written)}' cannot be a Kafka option: TLS and SASL have settings of their own")
        if key not in known:
            hint = "".join(f"; did you mean '{near}'?" for near in difflib.get_close_matches(key, known, 1, 0.8))
            raise UserError(f"'{printable(written)}' is not a Kafka option that can be set{hint}")
        try:
            options[key] = msgspec.convert(value.strip(), known[key], strict=False)
        except msgspec.ValidationError:
            raise UserError(f"the Kafka option '{key}' cannot take this value") from None
    return {key: None if (key, value) == ("compression_type", "none") else value for key, value in options.items()}
