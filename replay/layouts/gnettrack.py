"""G-NetTrack Pro, raw or re-saved."""

from replay.layouts.layout import Column, Layout, named
from throughput_core.fields import ACTIVE, CELL, RADIO, THROUGHPUT

LAYOUT = Layout(
    "G-NetTrack Pro",
    marks=("Timestamp", "DL_bitrate"),
    columns={
        THROUGHPUT: (Column("DL_bitrate", "kbps"),),
        ACTIVE: (Column("State", values={"d": "true", "vd": "true", "i": "false", "v": "false"}),),
        # CellID alone is only a number within its site.
        CELL: (Column("RAWCELLID"), Column("CellID", within="Node"), Column("CELLHEX", within="NODEHEX")),
        RADIO: named("NetworkTech", "NetworkMode"),
        "rsrp_dbm": (Column("RSRP", missing=(-200,)), Column("Level", missing=(-200,))),
        "rsrq_db": named("RSRQ", "Qual"),
        "rssi_dbm": named("RSSI", "LTERSSI"),
        "speed_mps": (Column("Speed", "km/h", missing=(-99,)),),
        "carrier": named("Operatorname"),
    },
)
