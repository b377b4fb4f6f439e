"""`predict`: a planning model applied to a table of places."""

import logging
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from replay.logs import Logs
from replay.parsing.convert import GIVEN
from throughput_core.errors import UserError, printable, setting
from throughput_core.forest.model import LOWER, MEAN, UPPER, Model
from throughput_core.samples import has
from throughput_core.target import to_mbps

log = logging.getLogger(__name__)


def predictions(places: Logs, model: Model) -> Iterator[pa.RecordBatch]:
    """The table's own columns, then the prediction and its 90% interval in Mbit/s."""
    info, outside = model.info, set()
    for number, batch in enumerate(places):
        if number == 0:
            _check_inputs(batch, model)
        x = np.full((len(info.features), len(batch)), np.nan, np.float32)
        for row, each in enumerate(info.inputs, len(model.history_features)):
            x[row], trained = each.encode(batch), info.ranges[each.name]
            if ((x[row] < trained.low) | (x[row] > trained.high)).any():
                outside.add(printable(each.name))
        mbps = to_mbps(0.0, info.typical_mbps, model.context.predict(x))
        given = {name.removeprefix(GIVEN): batch[name] for name in batch.schema.names if name.startswith(GIVEN)}
        bounds = {"lower": np.minimum(mbps[LOWER], mbps[MEAN]), "upper": np.maximum(mbps[UPPER], mbps[MEAN])}
        yield pa.record_batch(given | {"boosted": mbps[MEAN]} | bounds)
    for name, count in places.tally.impossible_readings.items():
        log.warning("%s: %d values are impossible or no numbers, and count as missing", printable(name), count)
    if outside:
        log.warning("some places lie outside what the model was trained on: %s", ", ".join(sorted(outside)))


def _check_inputs(batch: pa.RecordBatch, model: Model) -> None:
    used = [model.info.features[feature] for feature in model.context.features_used]
    missing = [printable(name) for name in used if not has(batch, name)]
    if used and len(missing) == len(used):
        raise UserError(f"the table has none of the model's inputs: {', '.join(missing)} (see {setting('column')})")
    if missing:
        log.warning("the table lacks inputs that the model was trained on: %s", ", ".join(missing))
