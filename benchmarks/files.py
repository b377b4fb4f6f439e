"""From a file to the gauges, and to files of scores and forecasts: whole processes, start-up included."""

import sys
from functools import partial

import numpy as np
import polars as pl

from benchmarks.peers import polars_pipeline, predictors, river_loop
from benchmarks.workloads import MODELS, SCRATCH, fleet_file, model_file, product, side_by_side, timed
from throughput_core.fields import REQUIRED
from throughput_core.forest.model import Model

PEERS = {"TL2cgen": "so", "ONNX Runtime": "onnx", "XGBoost": "ubj"}  # LightGBM is far slower.


def peer_models():
    """For a score and for each horizon, as many trees and leaves as the product has."""
    model, rows = Model.load(model_file()), polars_pipeline.features(fleet_file(5, 13_000))
    for steps, forest in zip((0, *polars_pipeline.HORIZONS), (model.main, *model.ahead), strict=True):
        if not (path := MODELS / f"ahead_{steps}.ubj").exists():
            x, scale = polars_pipeline.matrix(rows), rows["scale"].to_numpy()
            later = pl.col("throughput_mbps").rolling_mean(max(steps, 1)).shift(1 - max(steps, 1)).forward_fill()
            target = np.minimum(rows.select(later - pl.col("last")).to_series().to_numpy() / scale, 2)
            training = x, target, scale / scale.mean(), len(forest.trees), round(forest.trees["size"].mean() / 2 + 0.5)
            booster, extreme = predictors.lightgbm_booster(*training), predictors.xgboost_booster(*training)
            predictors.compile_trees(extreme, x, path.with_suffix(".so"))
            path.with_suffix(".onnx").write_bytes(predictors.onnx_model(booster))
            extreme.save_model(path)
    return {name: MODELS / f"ahead_0.{kind}" for name, kind in PEERS.items()}


def run(log, *options, model=None):
    return product("run", log, "--model", model or model_file(), "--listen", "127.0.0.1:0", *options)


def against_polars():
    models = peer_models()
    for ues, samples, rounds in ((50, 100_000, 3), (5000, 2_000_000, 2), (20_000, 10_000_000, 1)):
        log, command = fleet_file(ues, samples), (sys.executable, "-m", polars_pipeline.__name__)
        peers = {name: partial(timed, *command, log, path) for name, path in models.items()}
        seconds = side_by_side({"stream-monitor": partial(run, log, "--river", "off")} | peers, rounds)
        fastest = min(peers, key=seconds.get)
        rates = ", ".join(f"{name} {samples / each:,.0f}" for name, each in seconds.items())
        print(f"{samples:,} samples of {ues:,} UEs: {seconds[fastest] / seconds['stream-monitor']:.1f}× | {rates}")
        models = {fastest: models[fastest]} if samples > 100_000 else models


def against_river():
    for title, columns, model in (
        ("with readings", (), model_file()),
        ("throughput alone", REQUIRED, model_file("lumos5g/4g.csv")),
    ):
        log = fleet_file(5000, 2_000_000, columns)
        done, plain = min(run(log, model=model) for _ in range(2)), river_loop.rate(log)
        by_river = next(line.split()[2] for line in done.output.splitlines() if line.startswith("river "))
        rate = 2_000_000 / done.seconds
        print(
            f"defaults, {title}: {rate:,.0f} a second, {rate / plain:.0f}× River ({plain:,.0f}); it scored {by_river}"
        )


def writing():
    plain = partial(run, fleet_file(5000, 2_000_000), "--river", "off")
    outputs = {
        f"{flag} {kind}": partial(plain, flag, SCRATCH / f"rows.{kind}")
        for flag in ("--scores", "--forecasts")
        for kind in ("csv", "jsonl", "parquet")
    }
    seconds = side_by_side({"": plain} | outputs, rounds=2)
    print("times as long as without:", ", ".join(f"{name} {seconds[name] / seconds['']:.2f}" for name in outputs))


def main():
    against_polars()
    against_river()
    writing()
    print(f"--help: {min(product('--help').seconds for _ in range(5)):.2f} s")
    print(f"start to finish on ten samples: {min(run(fleet_file(1, 10)).seconds for _ in range(3)):.2f} s")
