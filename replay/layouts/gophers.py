"""The 5Gophers data set."""

from replay.layouts.layout import Layout, named
from throughput_core.fields import CELL

LAYOUT = Layout(
    "5Gophers",
    marks=("seq_num", "num_tcp_conn"),
    columns={
        CELL: named("anonymized_mCid", CELL),
        "distance_m": named("distance_in_meters", "distance_m"),
        "connections": named("num_tcp_conn"),
        "server": named("server_location"),
        "obstruction": named("obstruction_type"),
    },
)
