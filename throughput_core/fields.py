"""The sample schema: every field, its unit and its physical range."""

import math
from dataclasses import dataclass
from typing import Literal

UE = "ue_id"
TIME = "time"
THROUGHPUT = "throughput_mbps"
CELL = "cell_id"
RADIO = "radio_type"
ACTIVE = "active"
DIRECTION = "direction"
REVERSE = "reverse_mbps"  # The rate in the other direction.
LATITUDE = "latitude_deg"
LONGITUDE = "longitude_deg"

REQUIRED = (UE, TIME, THROUGHPUT)
RADIO_TYPES = ("2G", "3G", "4G", "5G", "other")
UPLINK = r"(?i)up.?(link|load|stream)|(^|[^a-z])(u|ul|up|tx|send|out|outbound)($|[^a-z])"  # In a direction.

IDLE_MBPS = 0.01  # A sample with no more than this carried no traffic.
METRES_PER_DEGREE = 111_320.0  # Of latitude.
DATES_FROM_S = 3e8  # An earlier time counts from its log's own start.

Direction = Literal["downlink", "uplink"]
Kind = Literal["number", "text", "time", "flag"]


@dataclass(frozen=True)
class Field:
    name: str
    kind: Kind
    unit: str = ""
    low: float = -math.inf
    high: float = math.inf
    is_input: bool = False  # Whether `train` gives its plain value to the forest.
    is_lagged: bool = False  # The sample's own traffic makes it, so only forecasts and later samples may see it.


def _reading(name: str, unit: str, low: float, high: float) -> Field:
    return Field(name, "number", unit, low, high, is_input=True)


FIELDS = {
    field.name: field
    for field in (
        Field(UE, "text"),
        Field(TIME, "time", "s"),
        Field(THROUGHPUT, "number", "Mbit/s"),
        Field(ACTIVE, "flag"),
        Field(CELL, "text"),
        Field(RADIO, "text", is_input=True),
        # Each range spans what 3G, 4G and 5G handsets can report.
        _reading("rsrp_dbm", "dBm", -156, -20),
        _reading("rsrq_db", "dB", -43, 20),
        _reading("sinr_db", "dB", -30, 50),
        _reading("cqi", "", 0, 15),
        _reading("rssi_dbm", "dBm", -125, -10),
        _reading("nr_rsrp_dbm", "dBm", -156, -20),
        _reading("nr_rsrq_db", "dB", -43, 20),
        _reading("nr_sinr_db", "dB", -30, 50),
        _reading("speed_mps", "m/s", 0, 350),
        _reading("distance_m", "m", 0, 200_000),
        _reading("connections", "", 1, 10_000),
        Field(REVERSE, "number", "Mbit/s", 0, 1e6, is_input=True, is_lagged=True),
        Field(LATITUDE, "number", "°", -90, 90),
        Field(LONGITUDE, "number", "°", -180, 180),
        Field("carrier", "text", is_input=True),
        Field("protocol", "text", is_input=True),
        Field(DIRECTION, "text", is_input=True),
        Field("mobility", "text", is_input=True),
        Field("location", "text", is_input=True),
        Field("server", "text", is_input=True),
        Field("obstruction", "text", is_input=True),
    )
}
