"""The Lumos5G data set."""

from replay.layouts.layout import Column, Layout, named
from throughput_core.fields import CELL, RADIO, THROUGHPUT

LAYOUT = Layout(
    "Lumos5G",
    marks=("seq_num", "Throughput", "nrStatus"),
    columns={
        THROUGHPUT: (Column("Throughput", "mbps"),),
        CELL: named("tower_id"),
        RADIO: (
            Column(
                "nrStatus",
                values={"connected": "5G", "not_restricted": "4G", "restricted": "4G", "none": "4G"},
            ),
        ),
        "rsrp_dbm": named("lte_rsrp"),
        "rsrq_db": named("lte_rsrq"),
        "sinr_db": named("lte_rssnr"),
        "rssi_dbm": named("lte_rssi"),
        "nr_rsrp_dbm": named("nr_ssRsrp"),
        "nr_rsrq_db": named("nr_ssRsrq"),
        "nr_sinr_db": named("nr_ssSinr"),
        "speed_mps": named("movingSpeed"),
    },
)
