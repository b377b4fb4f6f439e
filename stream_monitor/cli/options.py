"""The options that several commands share."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from stream_monitor.cli.groups import OptionGroup
from stream_monitor.cli.settings import load_file, option, secret
from throughput_core.defaults import DEFAULT_CEILING_MBPS
from throughput_core.errors import UserError

if TYPE_CHECKING:
    from replay.parsing.options import ReadOptions
    from throughput_core.kafka.connection import Connection


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        print(f"stream-monitor {version('stream-monitor')}")
        raise typer.Exit


def positive(value: float | None) -> float | None:
    if value is not None and not 0 < value < float("inf"):
        raise typer.BadParameter("it must be above 0")
    return value


def writable(path: Path | None) -> Path | None:
    """Find out before the work, and not after it."""
    if path and (path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK)):
        raise UserError(f"cannot write {path}: it is a folder, or its folder is missing or read-only")
    return path


def rows_file(path: Path | None) -> Path | None:
    if path and (path.name == "-" or path.suffix.lower() in (".xlsx", ".gz")):
        raise typer.BadParameter("it must be a .parquet, .csv or .jsonl file")
    return writable(path)


def lines_file(path: Path | None) -> Path | None:
    if path and path.suffix.lower() == ".parquet":
        raise typer.BadParameter("it must be a .jsonl file")
    return rows_file(path)


def is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return file.readline(100) == b"<!doctype html>\n"


def require_distinct(**files: Path | None) -> None:
    """No option may overwrite the file of another."""
    named: dict[Path, str] = {}
    for name, path in files.items():
        if path and named.setdefault(path.resolve(), name) != name:
            raise UserError(f"--{named[path.resolve()]} and --{name} name the same file, {path}")


LOGS_HELP = "Files or folders of logs; - is standard input."
Version = Annotated[bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")]
LogPaths = Annotated[list[Path], typer.Argument(metavar="LOG...", help=LOGS_HELP)]
By = Annotated[str | None, option("--by", "Also give figures for each value of this field or column.", "FIELD")]
AsJson = Annotated[bool, option("--json", "Print JSON instead of tables.")]
Report = Annotated[Path | None, option("--report", "Write an HTML report.", "FILE.html", callback=writable)]
Seed = Annotated[int, option("--seed", "The same seed gives the same result.", "N", min=0, max=2**31)]
Inputs = Annotated[list[str] | None, option("--input", "Also learn from this column. Repeatable.", "NAME")]
Speed = Annotated[
    float | None,
    option("--speed", "1 is real time. Without it: as fast as possible.", "X", callback=positive),
]
Loop = Annotated[bool, option("--loop", "Play the logs again and again, as new UEs.")]


def _reading(
    column: Annotated[
        list[str] | None, option("--column", "The log's name for a field. Repeatable.", "FIELD=NAME")
    ] = None,
    unit: Annotated[
        str | None, option("--unit", "Of the log's throughput, such as kbps, kB/s or MB/15m.", "UNIT")
    ] = None,
    time_format: Annotated[
        str | None, option("--time-format", "Such as '%d/%m/%Y %H:%M:%S'; or s, ms, us, ns or days.", "FORMAT")
    ] = None,
    decimal: Annotated[Literal[".", ","] | None, option("--decimal", "The decimal mark, where it is in doubt.")] = None,
    ceiling: Annotated[float, option("--ceiling", "Reject throughput above this.", "MBPS")] = DEFAULT_CEILING_MBPS,
    resample: Annotated[str | None, option("--resample", "Average each UE over periods this long.", "LENGTH")] = None,
    direction: Annotated[
        Literal["downlink", "uplink"] | None, option("--direction", "Which throughput to read.")
    ] = None,
    no_header: Annotated[bool, option("--no-header", "The table has none: its columns are 1, 2 and so on.")] = False,
    config: Annotated[
        Path | None,
        option("--config", "A file of any of these settings.", "FILE.toml", callback=load_file, is_eager=True),
    ] = None,
) -> Any:
    from replay.parsing.options import ReadOptions

    return ReadOptions.of(
        {
            "column": column,
            "unit": unit,
            "time_format": time_format,
            "decimal": decimal,
            "ceiling": ceiling,
            "resample": resample,
            "direction": direction,
            "no_header": no_header,
        }
    )


def _connecting(
    kafka: Annotated[str | None, option("--kafka", "Kafka's bootstrap servers.", "HOST:PORT,...")] = None,
    tls: Annotated[bool, option("--tls", "Use TLS. --tls-ca and --tls-cert imply it.")] = False,
    tls_ca: Annotated[Path | None, option("--tls-ca", "Trust this CA instead of the system's.", "FILE")] = None,
    tls_cert: Annotated[Path | None, option("--tls-cert", "A client certificate, for mutual TLS.", "FILE")] = None,
    tls_key: Annotated[Path | None, option("--tls-key", "Its private key.", "FILE")] = None,
    tls_key_password_file: Annotated[
        Path | None, option("--tls-key-password-file", "Or set STREAM_MONITOR_TLS_KEY_PASSWORD.", "FILE")
    ] = None,
    sasl_mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None,
        option(
            "--sasl-mechanism", "Log in with SASL. OAuth, Kerberos and AWS IAM are not supported.", case_sensitive=False
        ),
    ] = None,
    sasl_username: Annotated[str | None, option("--sasl-username", "The SASL user.", "NAME")] = None,
    sasl_password_file: Annotated[
        Path | None, option("--sasl-password-file", "Or set STREAM_MONITOR_SASL_PASSWORD.", "FILE")
    ] = None,
    kafka_option: Annotated[
        list[str] | None, option("--kafka-option", "Another client setting, but no secret. Repeatable.", "KEY=VALUE")
    ] = None,
) -> Any:
    if not kafka:
        return None
    from throughput_core.kafka.connection import Connection
    from throughput_core.kafka.options import parse_options

    return Connection(
        kafka,
        tls=tls,
        ca_file=tls_ca,
        cert_file=tls_cert,
        key_file=tls_key,
        key_password=secret("TLS_KEY_PASSWORD", tls_key_password_file),
        sasl_mechanism=sasl_mechanism,
        sasl_username=sasl_username,
        sasl_password=secret("SASL_PASSWORD", sasl_password_file),
        options=parse_options(kafka_option or ()),
    )


# Typer evaluates annotations, so the types that would cost an import stand here.
reading: "OptionGroup[ReadOptions]" = OptionGroup(_reading)
connecting: "OptionGroup[Connection | None]" = OptionGroup(_connecting)
