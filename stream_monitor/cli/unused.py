"""An option that would do nothing is an error."""

import logging

import typer

from stream_monitor.cli.settings import options_of
from throughput_core.errors import UserError

log = logging.getLogger(__name__)

ONLY_FOR_KAFKA = (
    "kafka kafka-option topic group from checkpoint-every rewind stop-at-end "
    "scores-topic forecasts-topic per-message events-topic cells-topic dead-letter-topic "
    "tls tls-ca tls-cert tls-key tls-key-password-file sasl-mechanism sasl-username sasl-password-file"
)
_NEEDS = {
    "checkpoint-every": "state",
    "below": "forecasts forecasts-topic",
    "forecast-every": "forecasts forecasts-topic",
    "record-max-mb": "record",
    "sasl-password-file": "sasl-mechanism",
    "tls-key": "tls-cert",
    "tls-key-password-file": "tls-cert",
}


def refuse(context: typer.Context, flags: str, circumstance: str) -> None:
    """A settings file or the environment may serve other commands too, so those get a warning."""
    sources = {flag: _source(context, flag) for flag in flags.split()}
    if typed := [f"--{flag}" for flag, source in sources.items() if source == "COMMANDLINE"]:
        raise UserError(f"{', '.join(typed)} would do nothing {circumstance}")
    if ambient := [flag for flag, source in sources.items() if source != "DEFAULT"]:
        log.warning("these settings do nothing %s: %s", circumstance, ", ".join(ambient))


def refuse_without_partner(context: typer.Context) -> None:
    for flag, partners in _NEEDS.items():
        if all(_source(context, partner) == "DEFAULT" for partner in partners.split()):
            refuse(context, flag, "without " + " or ".join(f"--{partner}" for partner in partners.split()))


def _source(context: typer.Context, flag: str) -> str:
    option = options_of(context.command).get(flag)
    source = option and context.get_parameter_source(option.name)
    return source.name if source else "DEFAULT"
