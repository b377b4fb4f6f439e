"""What unknown columns might be, by their names."""

import re
from collections.abc import Mapping, Sequence

from replay.parsing.names import listed_names, plain, words
from throughput_core.errors import UserError, printable, setting

_MOST_SUSPECTS = 8
_TIME = re.compile(r"time|stamp|epoch|utc|elapsed|since|(?<!up)date|^(t|ts|tsec|[mu]?secs?|ms|seconds|period(start)?)$")
_NO_MOMENT = re.compile(
    r"^(?!.*(stamp|epoch)).*((?<!sta)rtt|trip|latency|delay|duration|ping|jitter|response|load|transfer|connect|buffer|stall|play|wait|"
    r"(up|air|life|run|cpu|idle|busy)time|zone|timeout|advance|times$|slot|candidate|validate)"
)
_SERIES = re.compile(
    r"^(ue|sim|id$|name$|tag$|\d+$)|ue(id|name|no)?$|user|subscriber|device|modem|client|terminal|imsi|imei|msisdn|supi|"
    r"rnti|cell|sector|site|node|enb|gnb|host|probe|phone|station|pci|handset|operator|label|source"
)

_NO_NAME = re.compile(r"neigh|rsrp|rsrq|sinr|snr|rssi|cqi|load|count|dist|prb|util|power|rate|level|users|numues|dbm?$")
_TIME_UNITS = {
    "ms": r"ms|msecs?|milli\w*",
    "us": r"us$|usecs?|micro\w*",
    "ns": r"ns$|nsecs?|nano\w*",
    "s": r"s|secs?|seconds",
}


def time_unit(name: str) -> str | None:
    """
    >>> [time_unit(name) for name in ("time_msec", "elapsedMs", "duration (s)", "items")]
    ['ms', 'ms', 's', None]
    """
    return next((unit for unit, word in _TIME_UNITS.items() if re.search(rf"\b({word})\b", words(name))), None)


def unit_columns(header: Sequence[str]) -> list[str]:
    own = r"((dl|rate|bitrate|throughput|speed|bandwidth|download|value) )*units?"
    return [name for name in header if re.fullmatch(own, words(name))]


def time_column(unused: Mapping[int, str]) -> int | None:
    """
    >>> time_column({0: "rtt_time", 1: "measTimeStampRf"}), time_column({0: "end_time", 1: "start_time"})
    (1, 1)
    """
    likely = {
        at: name for at, name in unused.items() if _TIME.search(plain(name)) and not _NO_MOMENT.search(plain(name))
    }
    starts = [at for at, name in likely.items() if re.search("start|begin", plain(name))]
    if len(likely) > 1 and len(starts) != 1:
        names = list(likely.values())
        example = setting("column", {"time": printable(names[0].strip())})
        raise UserError(f"several columns could be the time: {listed_names(names)}. Choose one, for example {example}")
    return next(iter(starts or likely), None)


def series_columns(unused: Mapping[int, str]) -> list[int]:
    names = {at: plain(name) for at, name in unused.items()}
    return [at for at, name in names.items() if _SERIES.search(name) and not _NO_NAME.search(name)][:_MOST_SUSPECTS]
