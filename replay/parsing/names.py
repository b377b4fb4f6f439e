"""Columns' names, as people and spreadsheets vary them."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from throughput_core.errors import printable

NAMES_A_SUBSCRIBER = re.compile(r"imei|imsi|msisdn|supi")


@lru_cache(maxsize=8192)
def plain(name: str) -> str:
    """A column's name without what spreadsheets and people vary.

    >>> plain(" SS-RSRP \u200b(PCell)")
    'ssrsrppcell'
    """
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def listed_names(names: Sequence[str]) -> str:
    # Long numbers are left out: in a file without a header they could identify a subscriber.
    shown = [printable(name.strip(), 40) for name in names if name.strip() and not re.search(r"\d{7}", name)]
    return ", ".join(shown[:30]) + (", …" if len(shown) > 30 else "")
