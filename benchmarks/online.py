"""`OnlineRegressor` and River's own forest, both inside River's evaluator."""

import math

from river import evaluate, forest, metrics

import stream_monitor as sm
from benchmarks.workloads import DATA, model_file, side_by_side


def is_number(value):
    return isinstance(value, float) and not math.isnan(value)


def main():
    model, rows = sm.load(model_file()), sm.read(DATA / "ucc-5g/test").to_dict("records")
    whole = [(x, x.pop("throughput_mbps")) for x in rows]
    # River's forest takes only numbers, so it gets the readings, and the previous throughput for a history.
    numeric = [
        ({key: value for key, value in x.items() if key != "time" and is_number(value)} | {"last": last}, y)
        for (x, y), (_, last) in zip(whole, [whole[0], *whole], strict=False)
    ]
    own, peer = side_by_side(
        {
            "own": lambda: evaluate.progressive_val_score(whole, sm.OnlineRegressor(model), metrics.MAE()),
            "river": lambda: evaluate.progressive_val_score(numeric, forest.ARFRegressor(seed=0), metrics.MAE()),
        }
    ).values()
    print(f"{len(rows) / own:,.0f} samples a second, {peer / own:.1f}× ARFRegressor ({len(rows) / peer:,.0f})")
