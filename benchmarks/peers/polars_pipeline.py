"""File to figures with Polars and a compiled or stock predictor: `python -m ... LOG MODEL`.

It computes the product's features, and grades forecasts with the models beside MODEL. It has no online learning,
drift alarm or cell tracking.
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl

READINGS = ("rsrp_dbm", "rsrq_db", "sinr_db", "cqi", "rssi_dbm")
HORIZONS = (1, 5, 30)  # In samples.


def features(path):
    """Sorting by UE and shifting whole columns is several times faster than `over` for each feature.

    Averages then run on from one UE into the next, which a user might accept for the speed.
    """
    y, time, last, scale = pl.col("throughput_mbps"), pl.col("time"), pl.col("last"), pl.col("scale")
    kinds = dict.fromkeys(("throughput_mbps", "speed_mps", *READINGS), pl.Float32)
    kinds |= dict.fromkeys(("ue_id", "cell_id", "radio_type", "carrier"), pl.Categorical)
    frame = pl.read_csv(path, schema_overrides=kinds).lazy().sort(pl.col("ue_id").to_physical(), maintain_order=True)

    def average(values, rate):
        return values.ewm_mean(alpha=rate, adjust=False, ignore_nulls=True)

    def since(happened):
        return time - pl.when(happened).then(time).forward_fill().shift()

    frame = frame.with_columns(last=y.shift(), follows=pl.col("ue_id") == pl.col("ue_id").shift())
    frame = frame.with_columns(**{f"average_{k}": average(last, 1 / k) for k in (2, 5, 20, 100)})
    frame = frame.with_columns(scale=0.4 * last + 0.3 * (pl.col("average_5") + pl.col("average_20")) + 1)
    frame = frame.with_columns(change=last.diff() / scale, pause=y < 0.1 * scale, volume=y.cast(pl.Float64).cum_sum())
    change, pause, volume = pl.col("change"), pl.col("pause"), pl.col("volume")
    levels = [y.shift(k) for k in range(2, 7)] + [pl.col(f"average_{k}") for k in (2, 5, 20, 100)]
    levels += [last.rolling_median(3), last.rolling_median(5), last.rolling_max(8), last.rolling_min(8)]
    correlation = average(change * change.shift(), 0.05) / (average(change * change, 0.05) + 1e-6)
    burst = (volume - pl.when(pause).then(volume).forward_fill()).shift()
    moved = pl.col("latitude_deg").diff().abs() + pl.col("longitude_deg").diff().abs()
    changed = pl.sum_horizontal(pl.col(name).diff() != 0 for name in READINGS)
    columns = [(level - last) / scale for level in levels]
    columns += [scale, last / scale, last, correlation, correlation * change, time.diff(), time.diff().shift()]
    columns += [average(last.diff().abs(), rate) / scale for rate in (0.3, 0.05)]
    columns += [since(y != last), since(pause), since(~pause), since(~pl.col("follows")).clip(0, 30)]
    columns += [burst, (pl.when(pause).then(burst).forward_fill().shift() - burst) / scale]
    columns += [moved, moved.shift(), since(pl.col("cell_id") != pl.col("cell_id").shift()), changed, changed.shift()]
    for reading in map(pl.col, READINGS):
        columns += [reading, reading.diff(), reading.diff().shift(), reading - average(reading.shift(), 0.2)]
    columns += [pl.col("speed_mps"), pl.col("radio_type").to_physical(), pl.col("carrier").to_physical()]
    named = [column.cast(pl.Float32).alias(f"x{k}") for k, column in enumerate(columns)]
    # A row's features end with the sample before it, so it is that sample's forecast of the span that it begins.
    ues, place = pl.col("ue_id").to_physical(), pl.int_range(pl.len())
    ahead = {
        f"ahead_{k}": pl.when((place % (k + 1) == 0) & (ues == ues.shift(-k))).then(
            (volume.shift(1 - k) - volume.shift()) / k
        )
        for k in HORIZONS
    }
    return frame.select(y, time, last, scale, "follows", "radio_type", *named, **ahead).filter("follows").collect()


def matrix(frame):
    return frame.select("^x.*$").to_numpy(order="c")


def predict(path, x):
    if path.endswith(".so"):
        import tl2cgen

        return tl2cgen.Predictor(path).predict(tl2cgen.DMatrix(x)).ravel()
    if path.endswith(".onnx"):
        import onnxruntime

        return onnxruntime.InferenceSession(path).run(None, {"x": x})[0].ravel()
    import xgboost

    return xgboost.Booster(model_file=path).inplace_predict(x)


def grade(rows, target, model):
    predicted = np.maximum(rows["last"].to_numpy() + rows["scale"].to_numpy() * predict(model, matrix(rows)), 0)
    rows = rows.select("time", "radio_type", target, error=pl.Series(predicted) - pl.col(target))
    figures = pl.col("error").abs().mean(), (1 - pl.col("error").pow(2).mean() / pl.col(target).var()).alias("r2")
    for window in (60, 300, 3600):
        print(rows.filter(pl.col("time") > pl.col("time").max() - window).group_by("radio_type").agg(*figures))


def beside(model, steps):
    return str(Path(model).with_stem(f"ahead_{steps}"))


if __name__ == "__main__":
    rows, model = features(sys.argv[1]), sys.argv[2]
    grade(rows, "throughput_mbps", model)
    for k in HORIZONS:
        grade(rows.drop_nulls(f"ahead_{k}"), f"ahead_{k}", beside(model, k))
