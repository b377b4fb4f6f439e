"""Quix Streams with per-UE state, the product's features and TL2cgen: `python -m ... BROKER TOPIC MODEL COUNT`.

It grades one forecast at a time for each UE and horizon. It is tuned for throughput: predictions are batched in a sink,
and state has no changelog topic.
"""

import statistics
import sys
import tempfile
import time
import uuid

import numpy as np
import tl2cgen
from quixstreams import Application
from quixstreams.sinks import BatchingSink

from benchmarks.peers.polars_pipeline import HORIZONS, beside
from benchmarks.peers.river_loop import READINGS

NAN = float("nan")
RATES = (0.5, 0.2, 0.05, 0.01)


def features(sample, state):
    y, now = sample["throughput_mbps"], sample["time"]
    readings = [sample.get(name) for name in READINGS[:5]]
    place = sample.get("latitude_deg", 0) + sample.get("longitude_deg", 0)
    ue = state.get("ue") or {
        **dict.fromkeys(("time", "changed_at", "paused_at", "busy_at", "handover_at"), now),
        **dict.fromkeys(("fast", "slow", "product", "square", "change", "gap", "burst", "last_burst"), 0),
        "moved": 0, "count": 0,
        "lags": [y] * 8, "averages": [y] * 4, "readings": readings, "steps": [None] * 5, "means": readings,
        "place": place, "cell": sample.get("cell_id"), "changes": 0,
        "spans": [[0, 0, 0] for _ in HORIZONS],
    }  # fmt: skip
    lags, averages = ue["lags"], ue["averages"]
    last = lags[0]
    scale = 0.4 * last + 0.3 * (averages[1] + averages[2]) + 1
    levels = [*lags[1:6], *averages, statistics.median(lags[:3]), statistics.median(lags[:5]), max(lags), min(lags)]
    correlation, gap, moved = ue["product"] / (ue["square"] + 1e-6), now - ue["time"], abs(place - ue["place"])
    steps = [None if None in pair else pair[0] - pair[1] for pair in zip(readings, ue["readings"], strict=True)]
    offsets = [None if None in pair else pair[0] - pair[1] for pair in zip(readings, ue["means"], strict=True)]
    if sample.get("cell_id") != ue["cell"]:
        ue["handover_at"] = now
    changes = sum(map(bool, steps))
    x = [(level - last) / scale for level in levels]
    x += [scale, last / scale, last, correlation, correlation * ue["change"], gap, ue["gap"], ue["fast"] / scale]
    x += [ue["slow"] / scale, now - ue["changed_at"], now - ue["paused_at"], now - ue["busy_at"], min(ue["count"], 30)]
    x += [ue["burst"], (ue["last_burst"] - ue["burst"]) / scale, moved, ue["moved"], now - ue["handover_at"]]
    x += [changes, ue["changes"]]
    for group in zip(readings, steps, ue["steps"], offsets, strict=True):
        x += group
    x += [sample.get("speed_mps"), sample.get("radio_type") == "5G", 0]

    change = (y - last) / scale
    if y < 0.1 * scale:
        ue.update(paused_at=now, last_burst=ue["burst"] or ue["last_burst"], burst=0)
    else:
        ue.update(busy_at=now, burst=ue["burst"] + y)
    ue.update(
        lags=[y, *lags[:-1]], averages=[a + rate * (y - a) for a, rate in zip(averages, RATES, strict=True)],
        means=[r if d is None else m + 0.2 * d for r, m, d in zip(readings, ue["means"], offsets, strict=True)],
        fast=0.7 * ue["fast"] + 0.3 * abs(y - last), slow=0.95 * ue["slow"] + 0.05 * abs(y - last),
        product=0.95 * ue["product"] + 0.05 * change * ue["change"], square=0.95 * ue["square"] + 0.05 * change**2,
        changed_at=ue["changed_at"] if y == last else now, count=ue["count"] + 1, cell=sample.get("cell_id"),
        time=now, gap=gap, change=change, moved=moved, place=place, readings=readings, steps=steps, changes=changes,
    )  # fmt: skip
    closed = []  # For each horizon: the mean of the span that this sample ends, 0 if that was empty, or NaN.
    for span, seconds in zip(ue["spans"], HORIZONS, strict=True):
        origin, total, count = span
        is_over = now > origin + seconds
        closed.append(total / max(count, 1) if is_over else NAN)
        span[:] = (now, 0, 0) if is_over else (origin, total + y, count + 1)
    state.set("ue", ue)
    return [*closed, y, last, scale, *(NAN if value is None else value for value in x)]


class Scores(BatchingSink):
    def __init__(self, model):
        super().__init__()
        self.trees, self.count, self.error = tl2cgen.Predictor(model), 0, 0.0
        self.ahead = [(tl2cgen.Predictor(beside(model, seconds)), {}) for seconds in HORIZONS]
        self.marks = []  # When each batch was done, and the count by then.

    def write(self, batch):
        items = list(batch)
        closed, rows = np.hsplit(np.array([item.value for item in items], np.float32), [len(HORIZONS)])
        self.error += np.abs(predicted(self.trees, rows) - rows[:, 0]).sum()
        self.count += len(rows)
        for means, (trees, open_forecasts) in zip(closed.T, self.ahead, strict=True):
            if len(due := np.flatnonzero(~np.isnan(means))):
                for at, mean, new in zip(
                    due.tolist(), means[due].tolist(), predicted(trees, rows[due]).tolist(), strict=True
                ):
                    self.error += abs(open_forecasts.get(items[at].key, mean) - mean)
                    open_forecasts[items[at].key] = new
        self.marks.append((time.perf_counter(), self.count))


def predicted(trees, rows):
    return rows[:, 1] + rows[:, 2] * trees.predict(tl2cgen.DMatrix(np.ascontiguousarray(rows[:, 3:]))).ravel()


if __name__ == "__main__":
    broker, topic, model, count = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        settings = {"auto_offset_reset": "earliest", "use_changelog_topics": False, "loglevel": "ERROR"}
        app, sink = Application(broker, consumer_group=uuid.uuid4().hex, state_dir=folder, **settings), Scores(model)
        app.dataframe(app.topic(topic)).apply(features, stateful=True).sink(sink)
        app.run(count=int(count), collect=False)
        seconds, samples = np.subtract(sink.marks[-1], sink.marks[0])  # The first batch is its warm-up.
        print(samples / seconds)
