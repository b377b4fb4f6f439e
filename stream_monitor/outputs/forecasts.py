"""Forecasts as a row for each sample and horizon, or as one message for each sample."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_monitor.outputs.output import Origins
from stream_monitor.outputs.rows import RowFormat
from stream_monitor.pipeline import Scores
from throughput_core.accuracy import LAST_VALUE
from throughput_core.features.history import LATE
from throughput_core.fields import DIRECTION, TIME, UE
from throughput_core.jit import Array
from throughput_core.samples import is_uplink, texts
from throughput_core.wire import json_rows

FORECASTS_VERSION = 1
HORIZON = "horizon_s"


def forecast_rows(scores: Scores, origins: Origins) -> pa.RecordBatch:
    by_horizon = scores.forecasts.answers
    rows = np.repeat(scores.forecasts.rows, len(by_horizon))
    names = next(iter(by_horizon.values()))
    answers = {name: np.stack([each[name] for each in by_horizon.values()], axis=1).ravel() for name in names}
    horizons = np.tile(list(by_horizon), len(scores.forecasts.rows))
    return _about(scores, origins, rows, {HORIZON: horizons, LAST_VALUE: scores.outcome.mbps[rows], **answers})


def forecast_messages(scores: Scores, origins: Origins) -> tuple[pa.Array, pa.Array]:
    """A compacted topic keeps each key's last message. So a late sample gets none, and the uplink a key of its own."""
    is_sent = scores.features.status[scores.forecasts.rows] != LATE
    rows = scores.forecasts.rows[is_sent]
    about = _about(scores, origins, rows, {LAST_VALUE: scores.outcome.mbps[rows]})
    horizons = [
        json_rows(pa.record_batch({HORIZON: np.full(len(is_sent), seconds), **answers}).filter(is_sent))
        for seconds, answers in scores.forecasts.answers.items()
    ]
    opening = pc.binary_slice(json_rows(about).cast(pa.binary()), 0, -1).cast(pa.string())
    values = pc.binary_join_element_wise(
        opening, ',"forecasts":[', pc.binary_join_element_wise(*horizons, ","), "]}", ""
    )
    keys = pc.if_else(is_uplink(about[DIRECTION]), pc.binary_join_element_wise(about[UE], "uplink", "/"), about[UE])
    return keys, values


def _about(scores: Scores, origins: Origins, rows: Array, figures: dict[str, Array]) -> pa.RecordBatch:
    columns = {name: scores.samples[name].take(rows) for name in (UE, TIME)} | figures
    columns[DIRECTION] = texts(scores.samples, DIRECTION).take(rows)
    columns |= {name: values[rows] for name, values in origins.items()}
    return pa.record_batch(columns | {"version": np.full(len(rows), FORECASTS_VERSION, np.uint8)})


FORECASTS = RowFormat(
    "forecasts",
    forecast_rows,
    re.compile(rb'"ue_id","time","horizon_s",.*,"version"$|\{"ue_id":.*,"horizon_s":.*,"version":\d+\}$'),
)
