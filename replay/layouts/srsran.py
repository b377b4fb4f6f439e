"""srsRAN's metrics, and Colosseum's, which come from it."""

from replay.layouts.layout import Column, Layout, named
from throughput_core.fields import CELL, THROUGHPUT, TIME

_UE = "ue_list[].ue_container."

UE_METRICS = Layout(
    "srsRAN UE metrics",
    marks=("time", "earfcn", "dl_brate", "ul_brate"),
    columns={
        TIME: (Column("time", "ms"),),
        THROUGHPUT: (Column("dl_brate", "bps"),),
        CELL: named("pci"),
        "speed_mps": (Column("speed_kmph", "km/h"),),
    },
    uplink=(Column("ul_brate", "bps"),),
)

GNB = Layout(
    "srsRAN gNB metrics",
    marks=(_UE + "rnti", _UE + "dl_brate"),
    columns={THROUGHPUT: (Column(_UE + "dl_brate", "bps"),), CELL: named(_UE + "pci")},
    uplink=(Column(_UE + "ul_brate", "bps"),),
)

COLOSSEUM = Layout(
    "Colosseum",
    marks=("Timestamp", "RNTI", "tx_brate downlink [Mbps]"),
    columns={THROUGHPUT: (Column("tx_brate downlink [Mbps]", "mbps"),)},
    uplink=(Column("rx_brate uplink [Mbps]", "mbps"),),
)
