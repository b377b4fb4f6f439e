"""Errors that the user can mend, and how their text is kept harmless."""

import shlex
from collections.abc import Mapping

_are_settings_flags = False


class UserError(Exception):
    """A fault in the user's input or settings. Its message names the cause and the place."""


class StoppedError(Exception):
    """What was waited for, or worked on, is no longer wanted."""


def spell_settings_as_flags() -> None:
    """For the command line, which owns its process."""
    global _are_settings_flags
    _are_settings_flags = True


def setting(name: str, value: str | Mapping[str, str] | None = None) -> str:
    """A setting as the user would write it: a keyword in Python, or a flag on the command line.

    >>> print(setting("time_format", "ms"), setting("column", {"throughput": "DL rate"}), setting("no_history"))
    time_format='ms' column={'throughput': 'DL rate'} `no_history`
    """
    if not _are_settings_flags:
        return f"`{name}`" if value is None else f"{name}={value!r}"
    flag = "--" + name.replace("_", "-")
    if isinstance(value, Mapping):
        return " ".join(f"{flag} {shlex.quote(f'{key}={each}')}" for key, each in value.items())
    return flag if value is None else f"{flag} {shlex.quote(value)}"


def printable(text: str, limit: int = 200) -> str:
    r"""Shorten `text` and escape whatever a terminal or a log would act on.

    >>> print(printable("cell\x1b[2J\n7"))
    cell\x1b[2J\n7
    """
    shown = text if len(text) <= limit else text[: limit - 1] + "…"
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in shown)
