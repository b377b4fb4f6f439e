"""iperf3's plain output, as the documents that `--json` would have given."""

import re
from collections.abc import Iterator
from typing import Any
from unicodedata import normalize

from replay.parsing.units import parse_unit

_TEST = re.compile(r"(?=Connecting to host|iperf3: error - unable to connect)")
_LINE = re.compile(
    r"\[ *(?P<stream>\d+|SUM)\](\[(?P<way>[RT]X-[CS])\])? +(?P<start>\d+\.\d+)-(?P<end>\d+\.\d+) +sec +\S+ \w+ +"
    r"(?P<rate>\d+\.?\d*) (?P<unit>[KMGT]?(bits|Bytes)/sec)(?P<rest>.*)"
)
_LOSS = re.compile(r"\((\d[\d.e+-]*)%\)")
_SUMMARY = re.compile("sender|receiver")


def documents(text: str) -> Iterator[dict[str, Any]]:
    text = "\n".join(normalize("NFKC", text).splitlines())  # As it may have been pasted.
    is_servers = "Connecting to host" not in text and "Accepted connection" in text
    for test in text.split("Accepted connection") if is_servers else _TEST.split(text):
        own, _, servers = test.partition("Server output:")
        found, error = intervals(own), re.search(r"iperf3: error - (.*)", own)
        if not (found or error):
            continue
        is_udp = "Datagrams" in own
        # Only a sender counts retransmissions, or datagrams without their loss.
        is_sender = bool(re.search(r"Retr +Cwnd|Bitrate +Total Datagrams", own))
        is_reverse = "RX-" not in own and (is_sender if is_servers else "Reverse mode" in own)
        streams = len(
            {line["stream"] for line in _LINE.finditer(own) if line["way"] in (None, "TX-C", "RX-S")} - {"SUM"}
        )
        losses = [loss for line in own.splitlines() if line.endswith("receiver") for loss in _LOSS.findall(line)]
        yield {
            "start": {
                "test_start": {
                    "protocol": "UDP" if is_udp else "TCP",
                    "num_streams": streams,
                    "reverse": int(is_reverse),
                }
            },
            "intervals": found,
            **({"server_output_text": servers} if servers else {}),
            "end": {"sum": {"lost_percent": float(losses[-1]) if losses else None}},
            **({"error": error[1]} if error else {}),
        }


def intervals(text: str) -> list[dict[str, Any]]:
    lines = [line for line in _LINE.finditer(text) if not _SUMMARY.search(line["rest"])]
    totals = [line for line in lines if line["stream"] == "SUM"] or lines
    forward = [_sum(line) for line in totals if line["way"] in (None, "TX-C", "RX-S")]
    reverse = [_sum(line) for line in totals if line["way"] in ("RX-C", "TX-S")]
    if reverse:
        return [{"sum": one, "sum_bidir_reverse": other} for one, other in zip(forward, reverse, strict=False)]
    return [{"sum": each} for each in forward]


def _sum(line: re.Match[str]) -> dict[str, Any]:
    start, end, unit = float(line["start"]), float(line["end"]), parse_unit(line["unit"])
    lost = re.search(r"(\d+)/\d+ +\(", line["rest"])
    return {
        "start": start,
        "seconds": end - start,
        "bits_per_second": unit and round(float(line["rate"]) * unit.megabits * 1e6),
        "omitted": "(omitted)" in line["rest"],
        "lost_packets": lost and int(lost[1]),
    }
