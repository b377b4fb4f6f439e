"""The names that any table may use."""

from replay.layouts.layout import RUN, Column, Layout, named
from throughput_core.fields import FIELDS, LATITUDE, LONGITUDE, RADIO, TIME

COMMON = {name: named(name) for name in FIELDS} | {
    TIME: (
        Column(TIME, within="date"),
        *named(TIME, "timestamp", "datetime", "time_s", "time_utc"),
        Column("time_ms", "ms"),
        Column("timestamp_ms", "ms"),
        *named("date", "seq_num"),
    ),
    RUN: named("run_num", RUN, "run_id"),
    RADIO: named(RADIO, "technology", "rat"),
    LATITUDE: named(LATITUDE, "latitude", "lat"),
    LONGITUDE: named(LONGITUDE, "longitude", "lon"),
    "rsrp_dbm": named("rsrp_dbm", "rsrp"),
    "rsrq_db": named("rsrq_db", "rsrq"),
    "sinr_db": named("sinr_db", "sinr", "snr"),
    "rssi_dbm": named("rssi_dbm", "rssi"),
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
