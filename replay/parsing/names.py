"""Columns' names, as people and spreadsheets vary them."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from throughput_core.errors import printable

_OF_ANOTHER = re.compile(r"neigh|uplink|upload|\b(ul|up|tx|server|peer|remote|site|antenna|tower|min|max|prev)\b")
NAMES_A_SUBSCRIBER = re.compile(r"imei|imsi|msisdn|supi")


@lru_cache(maxsize=8192)
def plain(name: str) -> str:
    """A column's name without what spreadsheets and people vary.

    >>> plain(" SS-RSRP \u200b(PCell)")
    'ssrsrppcell'
    """
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


@lru_cache(maxsize=8192)
def words(name: str) -> str:
    """
    >>> words("ULThroughputMbps"), words("DL_RB (num)")
    ('ul throughput mbps', 'dl rb num')
    """
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)).lower()


@lru_cache(maxsize=8192)
def last_key(path: str) -> str | None:
    """The plain name of a nested key, unless what holds it makes it another's.

    >>> last_key("ue_list[].RSRP"), last_key("neighbour.rsrp"), last_key("Avg. RSRP")
    ('rsrp', None, None)
    """
    is_own = re.fullmatch(r"[\w\[\]-]+(\.[\w\[\]-]+)+", path) and not _OF_ANOTHER.search(words(path.rpartition(".")[0]))
    return plain(path.rpartition(".")[2]) if is_own else None


def without_subscriber(file_name: str) -> str:
    """Colosseum names each UE's file by its IMSI.

    >>> without_subscriber("logs/1010123456002_metrics.csv")
    'logs/x002_metrics.csv'
    """
    return re.sub(r"\d{10,12}(?=\d{3}_metrics)", "x", file_name)


def listed_names(names: Sequence[str]) -> str:
    # Long numbers are left out: in a file without a header they could identify a subscriber.
    shown = [printable(name.strip(), 40) for name in names if name.strip() and not re.search(r"\d{7}", name)]
    return ", ".join(shown[:30]) + (", …" if len(shown) > 30 else "")
