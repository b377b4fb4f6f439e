"""Each sample's scores, as rows of a file or messages of a topic."""

import re

import numpy as np
import pyarrow as pa

from stream_monitor.outputs.output import Origins
from stream_monitor.outputs.rows import RowFormat
from stream_monitor.pipeline import Scores
from throughput_core.accuracy import ADAPTIVE, BOOSTED, BOUNDS, LAST_VALUE, RIVER
from throughput_core.fields import CELL, RADIO, REQUIRED, UE
from throughput_core.samples import texts
from throughput_core.wire import json_rows

SCORES_VERSION = 1
# The format's columns, whichever predictors run.
SCORE_NAMES = (LAST_VALUE, BOOSTED, ADAPTIVE, RIVER, *BOUNDS)


def score_rows(scores: Scores, origins: Origins) -> pa.RecordBatch:
    columns = {name: scores.samples[name] for name in REQUIRED}
    # The last value is a measurement, so it keeps every digit.
    columns |= {name: scores.of(name).astype(np.float64 if name == LAST_VALUE else np.float32) for name in SCORE_NAMES}
    columns["drift"] = scores.drift
    columns |= {name: texts(scores.samples, name) for name in (CELL, RADIO)}
    version = np.full(len(scores.drift), SCORES_VERSION, np.uint8)
    return pa.record_batch({**columns, **origins, "version": version})


def score_messages(scores: Scores, origins: Origins) -> tuple[pa.Array, pa.Array]:
    rows = score_rows(scores, origins)
    return rows[UE], json_rows(rows)


SCORES = RowFormat(
    "scores",
    score_rows,
    re.compile(
        rb'"ue_id","time","throughput_mbps","last_value",.*,"version"$|\{"ue_id":.*,"drift":.*,"version":\d+\}$'
    ),
)
