"""The log layouts that need no options. To add one, add a `Layout` to `LAYOUTS`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from throughput_core.fields import ACTIVE, CELL, FIELDS, LATITUDE, LONGITUDE, RADIO, THROUGHPUT, TIME

RUN = "run"  # Tells runs apart in a log without a UE column.


@dataclass(frozen=True)
class Column:
    name: str
    unit: str | None = None  # Where the name does not give it.
    missing: tuple[float, ...] = ()  # Numbers that mean "no reading".
    values: Mapping[str, str] = field(default_factory=dict)  # Lower-case text to its meaning.
    within: str | None = None  # A column that must be put before this one to complete it.


def _named(*names: str) -> tuple[Column, ...]:
    return tuple(Column(name) for name in names)


@dataclass(frozen=True)
class Layout:
    name: str
    marks: tuple[str, ...]  # The columns that identify it.
    # For each field, the columns that may hold it, best first. Other fields use `COMMON`.
    columns: Mapping[str, tuple[Column, ...]]


COMMON = {name: _named(name) for name in FIELDS} | {
    TIME: (
        Column(TIME, within="date"),
        *_named(TIME, "timestamp", "datetime", "time_s", "time_utc"),
        Column("time_ms", "ms"),
        Column("timestamp_ms", "ms"),
        *_named("date", "seq_num"),
    ),
    RUN: _named("run_num", RUN, "run_id"),
    RADIO: _named(RADIO, "technology", "rat"),
    LATITUDE: _named(LATITUDE, "latitude", "lat"),
    LONGITUDE: _named(LONGITUDE, "longitude", "lon"),
    "rsrp_dbm": _named("rsrp_dbm", "rsrp"),
    "rsrq_db": _named("rsrq_db", "rsrq"),
    "sinr_db": _named("sinr_db", "sinr", "snr"),
    "rssi_dbm": _named("rssi_dbm", "rssi"),
    "speed_mps": (Column("speed_mps"), Column("speed_kmh", "km/h")),
    "mobility": _named("mobility", "mobility_mode"),
}

LAYOUTS = (
    Layout(
        "G-NetTrack Pro",
        marks=("Timestamp", "DL_bitrate"),
        columns={
            THROUGHPUT: (Column("DL_bitrate", "kbps"),),
            ACTIVE: (Column("State", values={"d": "true", "vd": "true", "i": "false", "v": "false"}),),
            # CellID alone is only a number within its site.
            CELL: (Column("RAWCELLID"), Column("CellID", within="Node"), Column("CELLHEX", within="NODEHEX")),
            RADIO: _named("NetworkTech", "NetworkMode"),
            "rsrp_dbm": (Column("RSRP", missing=(-200,)), Column("Level", missing=(-200,))),
            "rsrq_db": _named("RSRQ", "Qual"),
            "rssi_dbm": _named("RSSI", "LTERSSI"),
            "speed_mps": (Column("Speed", "km/h", missing=(-99,)),),
            "carrier": _named("Operatorname"),
        },
    ),
    Layout(
        "Lumos5G",
        marks=("seq_num", "Throughput", "nrStatus"),
        columns={
            THROUGHPUT: (Column("Throughput", "mbps"),),
            CELL: _named("tower_id"),
            RADIO: (
                Column(
                    "nrStatus",
                    values={"connected": "5G", "not_restricted": "4G", "restricted": "4G", "none": "4G"},
                ),
            ),
            "rsrp_dbm": _named("lte_rsrp"),
            "rsrq_db": _named("lte_rsrq"),
            "sinr_db": _named("lte_rssnr"),
            "rssi_dbm": _named("lte_rssi"),
            "nr_rsrp_dbm": _named("nr_ssRsrp"),
            "nr_rsrq_db": _named("nr_ssRsrq"),
            "nr_sinr_db": _named("nr_ssSinr"),
            "speed_mps": _named("movingSpeed"),
        },
    ),
    Layout(
        "5Gophers",
        marks=("seq_num", "num_tcp_conn"),
        columns={
            CELL: _named("anonymized_mCid", CELL),
            "distance_m": _named("distance_in_meters", "distance_m"),
            "connections": _named("num_tcp_conn"),
            "server": _named("server_location"),
            "obstruction": _named("obstruction_type"),
        },
    ),
)

PLAIN = Layout("table", marks=(), columns={})

RADIO_SPELLINGS = {
    "5G": r"5G|\bNR\b|EN ?DC|\bN?SA\b",
    "4G": r"4G|LTE|E ?UTRA",
    "3G": r"3G|UMTS|HS[DU]?PA|W ?CDMA|EVDO|SCDMA|UTRA",
    "2G": r"2G|GSM|EDGE|GPRS|GERAN",
}
