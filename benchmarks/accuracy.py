"""Errors, intervals and alarms on runs that training never saw, with default options."""

from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from river.drift import ADWIN

from batch_trainer.data.splits import place_in_run, ratio_interval, split
from benchmarks.workloads import DATA, SCRATCH, fleet_file, model_file, product, recorded
from throughput_core.samples import with_column
from throughput_core.wire import csv_lines


def saved(name, samples):
    (SCRATCH / name).write_bytes(csv_lines(samples, header=True))
    return SCRATCH / name


def a_second_apart(samples):
    """The logger skips and doubles seconds, which tells a model something that other feeds would not."""
    return with_column(samples, "time", place_in_run(np.asarray(samples["ue_id"].dictionary_encode().indices)))


def scores(model, log, river="off", options=()):
    path = SCRATCH / "scores.csv"
    done = product("run", log, "--model", model, "--scores", path, "--river", river, "--listen", "off", *options)
    return pd.read_csv(path), done.output


def errors(title, rows):
    baseline = (rows["last_value"] - rows["throughput_mbps"]).to_numpy()
    print(
        f"{title}: {len(rows):,} samples, last value {abs(baseline).mean():.2f} / {np.sqrt((baseline**2).mean()):.2f}"
    )
    for name in ("boosted", "adaptive", "river"):
        error = (rows[name] - rows["throughput_mbps"]).to_numpy()
        low, high = ratio_interval(abs(error), abs(baseline), rows["ue_id"].to_numpy())
        mae, rmse = abs(error).sum() / abs(baseline).sum(), np.sqrt((error**2).sum() / (baseline**2).sum())
        print(f"  {name:9} MAE ratio {mae:.3f} ({low:.3f} to {high:.3f}), RMSE ratio {rmse:.3f}")


def intervals(rows):
    measured = rows["throughput_mbps"]

    def score(lower, upper):
        return (upper - lower + 20 * ((lower - measured).clip(lower=0) + (measured - upper).clip(lower=0))).mean()

    half = (rows["adaptive"] - measured).abs().quantile(0.9)  # The best fixed width, known in hindsight.
    fixed = score((rows["adaptive"] - half).clip(lower=0), rows["adaptive"] + half)
    coverage = measured.between(rows["lower"], rows["upper"]).mean()
    print(
        f"  coverage {coverage:.1%}, interval score {score(rows['lower'], rows['upper']):.0f}, fixed width {fixed:.0f}"
    )


def alarms(rows, output):
    detector, detections = ADWIN(), 0
    for error in (rows["boosted"] - rows["throughput_mbps"]).abs().tolist()[:100_000]:
        detector.update(error)
        detections += detector.drift_detected
    raised, text = rows["drift"].diff().eq(1), ""
    if raised.any():
        steps = rows["time"].diff().where(rows["ue_id"] == rows["ue_id"].shift(), 1)
        text = f", first after {steps[: raised.argmax() + 1].sum():.0f} s"
    print(f"  alarms {raised.sum()}{text}, on for {rows['drift'].mean():.1%}; plain ADWIN {detections};", end=" ")
    print(f"cell alarms {output.count('WARNING cell ')}")


def other_cadences():
    counters = "--column", "throughput=down", "--unit", "bit/2m"
    for name, options in (
        ("cell-counters", counters),
        ("cell-counters", (*counters, "--resample", "16m")),
        ("base-station", ()),
    ):
        for title, model, river in (
            ("own", model_file(f"{name}/train", *options), "auto"),
            ("1 s", model_file(), "off"),
        ):
            rows, output = scores(model, DATA / name / "test", river, options)
            errors(f"{name} {' '.join(options[4:])}, {title} model", rows.dropna(subset="last_value"))
            intervals(rows.dropna(subset="last_value"))
            alarms(rows, output)


def retraining():
    def second_half(rows):
        half = rows[len(rows) // 2 :]
        return np.sqrt(((half["boosted"] - half["throughput_mbps"]) ** 2).mean()), half["drift"].mean()

    for train, test, fitting in (
        ("lumos5g/4g.csv", "lumos5g/5g-test.csv", "lumos5g/5g-train.csv"),
        ("lumos5g/5g-train.csv", "lumos5g/5g-test.csv", "lumos5g/5g-train.csv"),
        ("ucc-5g/train", "ucc-5g/test", "ucc-5g/train"),
    ):
        with TemporaryDirectory() as state:
            rows, output = scores(model_file(train), DATA / test, options=("--retrain", "auto", "--state", state))
        (rmse, drift), (least, _) = second_half(rows), second_half(scores(model_file(fitting), DATA / test)[0])
        print(f"{train} → {test}, retraining: {output.count('is better, and replaces')} promotions;", end=" ")
        print(f"in the second half drift is on for {drift:.1%}, and RMSE is {rmse / least:.3f} of a fitting model's")


def main():
    pairs = [
        ("ucc-5g/train", "ucc-5g/test"),
        *((f"lumos5g/{n}.csv", "lumos5g/5g-test.csv") for n in ("5g-train", "4g")),
    ]
    for train, test in pairs:
        rows, output = scores(model_file(train), DATA / test, "auto")
        scored = rows.dropna(subset="last_value")
        errors(f"{train} → {test}", scored)
        intervals(scored)
        alarms(rows, output)
        if train.startswith("ucc"):
            errors("  without rows that share a second", rows[rows.groupby("ue_id")["time"].diff() > 0])

    regular = [saved(f"regular-{n}.csv", a_second_apart(recorded(f"ucc-5g/{n}"))) for n in ("train", "test")]
    rows, _ = scores(model_file(str(regular[0])), regular[1], "auto")
    errors("ucc-5g with regular timestamps", rows.dropna(subset="last_value"))

    distance = recorded("5gophers/distance.csv")
    is_test = split(np.asarray(distance["ue_id"].dictionary_encode().indices), seed=0).is_test
    rows, _ = scores(
        model_file(str(saved("seen.csv", distance.filter(~is_test)))),
        saved("unseen.csv", distance.filter(is_test)),
        "auto",
    )
    errors("5gophers/distance.csv, held-out runs", rows.dropna(subset="last_value"))

    blind = [
        saved(f"blind-{n}.csv", recorded(f"lumos5g/{n}.csv").drop_columns("radio_type")) for n in ("4g", "5g-test")
    ]
    for title, model, log in (
        ("4G → 5G without radio_type", model_file(str(blind[0])), blind[1]),
        ("downloads → video", model_file("ucc-5g/train"), DATA / "ucc-5g/video"),
        ("a steady fleet of 10,000 UEs for 10 minutes", model_file("ucc-5g/train"), fleet_file(10_000, 6_000_000)),
    ):
        print(title)
        alarms(*scores(model, log))
    other_cadences()
    retraining()
