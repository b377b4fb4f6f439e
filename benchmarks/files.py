"""From a file to the gauges: whole processes, start-up included."""

import sys

import numpy as np

from benchmarks.peers import polars_pipeline, predictors, river_loop
from benchmarks.workloads import SCRATCH, fleet_file, model_file, product, side_by_side, timed
from throughput_core.forest.model import MEAN, Model


def peer_models():
    """Of the size of the product's least-squares forest alone."""
    forest = Model.load(model_file()).main
    sizes = forest.trees["size"][forest.heads == MEAN]
    rows = polars_pipeline.features(fleet_file(5, 13_000))
    x, scale = polars_pipeline.matrix(rows), rows["scale"].to_numpy()
    target = np.minimum((rows["throughput_mbps"] - rows["last"]).to_numpy() / scale, 2)
    training = x, target, scale / scale.mean(), len(sizes), round(sizes.mean() / 2 + 0.5)
    paths = [SCRATCH / f"peer.{kind}" for kind in ("so", "onnx", "ubj", "txt")]
    booster = predictors.lightgbm_booster(*training)
    extreme = predictors.xgboost_booster(*training)
    predictors.compile_trees(extreme, x, paths[0])
    paths[1].write_bytes(predictors.onnx_model(booster))
    extreme.save_model(paths[2])
    booster.save_model(paths[3])
    print(f"the peers have {len(sizes)} trees; the product has {len(forest.trees)}, with its median and interval")
    return dict(zip(("TL2cgen", "ONNX Runtime", "XGBoost", "LightGBM"), paths, strict=True))


def run(log, *options):
    return product("run", log, "--model", model_file(), "--listen", "127.0.0.1:0", *options)


def main():
    models = peer_models()
    del models["LightGBM"]  # By far the slowest in the forest benchmark.
    for ues, samples in ((50, 100_000), (5000, 2_000_000), (20_000, 10_000_000)):
        log = fleet_file(ues, samples)
        contenders = {"stream-monitor": lambda log=log: run(log, "--river", "off")}
        for name, path in models.items():
            command = sys.executable, "-m", polars_pipeline.__name__, log, path
            contenders[f"Polars + {name}"] = lambda command=command: timed(*command)
        seconds = side_by_side(contenders, rounds=2)
        lead = min(list(seconds.values())[1:]) / seconds["stream-monitor"]
        rates = ", ".join(f"{name} {samples / each:,.0f}" for name, each in seconds.items())
        print(f"{samples:,} samples of {ues:,} UEs: {lead:.1f}× | {rates}")

    log = fleet_file(5000, 2_000_000)
    plain = river_loop.rate(log)
    for mode in ("off", "auto"):
        done = min(run(log, "--river", mode) for _ in range(2))
        by_river = next((line.split()[2] for line in done.output.splitlines() if line.startswith("river ")), 0)
        rate = 2_000_000 / done.seconds
        print(f"--river {mode}: {rate:,.0f} a second, {rate / plain:.0f}× River ({plain:,.0f}); it scored {by_river}")

    print(f"--help: {min(product('--help').seconds for _ in range(5)):.2f} s")
    print(f"start to finish on ten samples: {min(run(fleet_file(1, 10)).seconds for _ in range(3)):.2f} s")
