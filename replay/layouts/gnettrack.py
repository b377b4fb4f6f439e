"""G-NetTrack Pro: its main log, raw or re-saved, and the log of its data tests."""

from replay.layouts.layout import Column, Layout, named
from throughput_core.fields import ACTIVE, CELL, RADIO, THROUGHPUT

_NO_CELL = ("0--1", "0-0", "-1--1", "0", "-1")
_STATES = {"d": "true", "vd": "true", "i": "false", "v": "false"}

_COLUMNS = {
    ACTIVE: (Column("State", values=_STATES, needs_traffic=True),),  # D only says that a bearer is up.
    CELL: (
        Column("RAWCELLID", missing=_NO_CELL),
        Column("CellID", within="Node", missing=_NO_CELL),  # Alone it may be only a number within its site.
        Column("CELLHEX", within="NODEHEX", missing=_NO_CELL),
        Column("CellID", missing=_NO_CELL),
    ),
    RADIO: named("NetworkTech", "NetworkMode"),
    "rsrp_dbm": (Column("RSRP", missing=(-200, -24)), Column("Level", missing=(-200, -24))),
    "rsrq_db": named("RSRQ", "Qual"),
    "rssi_dbm": named("RSSI", "LTERSSI"),
    "speed_mps": (Column("Speed", "km/h", missing=(-99,)),),
    "carrier": named("Operatorname"),
    "location": (),  # Its column of that name is the source of the position fix.
}

LAYOUT = Layout(
    "G-NetTrack Pro",
    marks=("Timestamp", "DL_bitrate"),
    columns=_COLUMNS | {THROUGHPUT: (Column("DL_bitrate", "kbps"),)},
    uplink=(Column("UL_bitrate", "kbps"),),
)

DATA_TEST = Layout(
    "G-NetTrack Pro data test",
    marks=("Timestamp", "TESTDOWNLINK"),
    columns=_COLUMNS | {THROUGHPUT: (Column("TESTDOWNLINK", "kbps"),)},
    uplink=(Column("TESTUPLINK", "kbps"),),
)
