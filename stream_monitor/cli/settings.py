"""Settings come from flags, then the environment, then one TOML file."""

import difflib
import os
import tomllib
from pathlib import Path
from typing import Any

import typer

from throughput_core.errors import UserError, printable

ENVIRONMENT_PREFIX = "STREAM_MONITOR_"
_MAX_BYTES = 1 << 20


def option(flag: str, meaning: str, metavar: str | None = None, **more: Any) -> Any:
    """An option that the environment can set too: `--max-ues` is STREAM_MONITOR_MAX_UES."""
    variable = ENVIRONMENT_PREFIX + flag.removeprefix("--").replace("-", "_").upper()
    return typer.Option(flag, help=meaning, metavar=metavar, envvar=variable, show_envvar=False, **more)


def load_file(context: typer.Context, path: Path | None) -> Path | None:
    """Make the file's settings this command's defaults. One file may serve every command."""
    if path is None:
        return None
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise UserError(f"{path} is larger than a settings file may be (1 MiB)")
        settings = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise UserError(f"cannot read the settings file {path}: {getattr(error, 'strerror', error)}") from error

    commands = context.find_root().command.commands.values()  # type: ignore[attr-defined]
    known = {key for command in commands for key in options_of(command)} - {"config"}
    own, context.default_map = options_of(context.command), {}
    for written, value in settings.items():
        key = written.replace("_", "-")
        if key not in known:
            hint = "".join(f"; did you mean '{near}'?" for near in difflib.get_close_matches(key, known, 1))
            raise UserError(f"{path}: unknown setting '{printable(written)}'{hint}")
        if key in own:
            context.default_map[own[key].name] = _as_flag_value(value, own[key].multiple, f"{path}: '{written}'")
    return path


def options_of(command: Any) -> dict[str, Any]:
    return {each.opts[0].removeprefix("--"): each for each in command.params if each.opts[0].startswith("--")}


def _as_flag_value(value: Any, is_repeatable: bool, place: str) -> str | list[str]:
    if not isinstance(value, dict | list):
        return [str(value)] if is_repeatable else str(value)
    if not is_repeatable:
        raise UserError(f"{place} takes a single value")
    return [f"{k}={v}" for k, v in value.items()] if isinstance(value, dict) else [str(each) for each in value]


def secret(name: str, file: Path | None) -> str | None:
    """A secret is never an argument, which any user of the machine could read."""
    if file is None:
        return os.environ.get(ENVIRONMENT_PREFIX + name)
    try:
        return file.read_text("utf-8").rstrip("\r\n")
    except (OSError, UnicodeDecodeError) as error:
        raise UserError(f"cannot read {file}: {getattr(error, 'strerror', 'it is not UTF-8')}") from None
