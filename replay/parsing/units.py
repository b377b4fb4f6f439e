"""Units of throughput: rates, volumes for each period, and bare volumes."""

import re
from typing import NamedTuple

from replay.parsing.names import plain, words
from throughput_core.cadence import parse_length
from throughput_core.errors import UserError
from throughput_core.fields import THROUGHPUT

EXAMPLES = "bps, kbps, mbps, gbps, kB/s, bit/2m or MB/15m"

_UNIT = re.compile(
    r"(?i)(?P<prefix>[kmgt]?)(?P<binary>i?)(?P<kind>bits?|bytes?|b) ?(?P<per>ps|/ ?(?P<period>.{1,14}))?"
)
_IN_A_NAME = re.compile(r"(?<![a-z])([kmg]?)(?:bps|b(?:its?)?[/_ ](?:per[_ ])?s(?:ec(?:ond)?)?)(?![a-z])")


class Unit(NamedTuple):
    megabits: float  # A second, unless it is a volume.
    is_volume: bool


def parse_unit(text: str) -> Unit | None:
    """A capital B is bytes, except in MBPS and the like. KiB, and iperf3's KBytes, are 1,024 of them.

    >>> [parse_unit(text).megabits for text in ("Kbits/sec", "MB/s", "MBPS", "MB/2s", "MBytes/sec")]
    [0.001, 8.0, 1.0, 4.0, 8.388608]
    """
    if not (match := _UNIT.fullmatch(text.strip())):
        return None
    kind, period = match["kind"], (match["period"] or "s").lower()
    is_bytes = kind.lower().startswith("byte") or (kind == "B" and match["per"] != "PS")
    base = 1024 if match["binary"] or kind == "Bytes" else 1000
    period = re.sub(r"sec(ond)?$", "s", period)
    try:
        seconds = parse_length(period if period[0].isdigit() else "1" + period, "unit")
    except UserError:
        return None
    bits = (8 if is_bytes else 1) * base ** ["", *"kmgt"].index(match["prefix"].lower())
    return Unit(bits / 1e6 / seconds, is_volume=not match["per"])


def unit_in(name: str) -> str | None:
    """The rate in bits that a column's name states.

    >>> [unit_in(name) for name in ("DL (kbit/s)", "THROUGHPUT_MBPS", "rate [MB/s]", "dl_brate")]
    ['kbps', 'mbps', None, None]
    """
    if plain(name) == plain(THROUGHPUT):
        return "mbps" if "MBps" not in name else None
    match = _IN_A_NAME.search(name.casefold()) or _IN_A_NAME.search(words(name))
    return f"{match[1]}bps" if match and not re.search("B(ps|/s)", name) else None  # B is bytes.
