"""The names that any table may use."""

from replay.layouts.layout import RUN, Column, Layout, named
from throughput_core.fields import CELL, FIELDS, LATITUDE, LONGITUDE, RADIO, TIME, UE

_OWNERS = ("", "serving_cell_", "serving_", "dl_", "mac_dl_", "lte_")


def _reading(unit: str, *names: str) -> tuple[Column, ...]:
    return named(*(f"{owner}{name}{suffix}" for owner in _OWNERS for name in names for suffix in (unit, "")))


COMMON = {name: named(name) for name in FIELDS} | {
    UE: (
        Column(UE),
        Column("id_ue", is_local=True),
        Column("rnti", within="pci", is_local=True),
        *(Column(name, is_local=True) for name in ("ue", "ue_index", "rnti", "mac_rnti", "crnti")),
    ),
    CELL: named(CELL, "cell_name", "serving_cell_id", "serving_cell_identity", "cell_identity", "nr_cell_identity")
    + named("eci", "nci", "ecgi", "ncgi", "cgi", "cell"),
    TIME: (
        Column(TIME, within="date"),
        *named(TIME, "timestamp", "datetime", "time_s", "time_utc"),
        Column("time_ms", "ms"),
        Column("timestamp_ms", "ms"),
        Column("hour", within="date"),
        *named("date", "seq_num"),
    ),
    RUN: named("run_num", RUN, "run_id"),
    RADIO: named(RADIO, "technology", "rat"),
    LATITUDE: named(LATITUDE, "latitude", "lat"),
    LONGITUDE: named(LONGITUDE, "longitude", "lon", "long", "lng"),
    "rsrp_dbm": _reading("_dbm", "rsrp"),
    "rsrq_db": _reading("_db", "rsrq"),
    "sinr_db": _reading("_db", "sinr", "snr", "rs_sinr") + named("rs_sinr_carrier_1_db"),
    "rssi_dbm": _reading("_dbm", "rssi", "channel_rssi"),
    "cqi": _reading("", "cqi"),
    "distance_m": (Column("distance_m", is_exact=True),),  # "Distance (m)" is as often an odometer.
    "speed_mps": (Column("speed_mps"), Column("speed_kmh", "km/h")),
    "mobility": named("mobility", "mobility_mode"),
}

PLAIN = Layout("table", marks=(), columns={})

RADIO_SPELLINGS = {
    "5G": r"5G|\bNR\b|EN ?DC|\bN?SA\b",
    "4G": r"4G|LTE|E ?UTRA",
    "3G": r"3G|UMTS|HS[DU]?PA|W ?CDMA|EVDO|SCDMA|UTRA",
    "2G": r"2G|GSM|EDGE|GPRS|GERAN",
}

# Where this reading is 0 there is no 5G leg, and these are 0 for that reason.
NR_LEG, NR_READINGS = "nr_rsrp_dbm", ("nr_rsrq_db", "nr_sinr_db")
