"""Every other command and function, on logs that nothing was tuned to, and on ten times as much."""

import logging
import time

import stream_monitor as sm
from benchmarks.workloads import SCRATCH, model_file, product
from replay.simulator import simulate
from throughput_core.wire import csv_lines

SECONDS = 2500


def simulated(ues, seed):
    path = SCRATCH / f"simulated-{ues}-{seed}.csv"
    path.write_bytes(csv_lines(simulate(ues, SECONDS, seed), header=True))
    return path


def costs(log, other):
    report, model = ("--report", SCRATCH / "report.html"), ("--model", model_file())
    commands = {
        "describe": ["describe", log],
        "describe --report": ["describe", log, *report],
        "predict": ["predict", log, "--model", model_file("ucc-5g/train", "--no-history")],
        "evaluate": ["evaluate", log, *model, "--model", model_file("lumos5g/4g.csv")],
        "diff": ["diff", log, other],
        "diff --report": ["diff", log, other, *report],
        "run --report": ["run", log, *model, "--river", "off", "--listen", "off", *report],
    }
    for name, arguments in commands.items():
        done = product(*arguments)
        size = f", {report[1].stat().st_size / 1e6:.1f} MB written" if "--report" in name else ""
        yield name, f"{done.seconds:.1f} s, {done.peak_mb:,.0f} MB{size}"
    frame, loaded = sm.read(log), sm.load(model_file())
    for name, call in {
        "sm.read": lambda: sm.read(log),
        "sm.score": lambda: sm.score(loaded, frame, river="off"),
        "sm.forecast": lambda: sm.forecast(loaded, frame),
        "sm.diff": lambda: sm.diff(frame, other),
    }.items():
        began = time.perf_counter()
        call()
        yield name, f"{time.perf_counter() - began:.2f} s"


def main():
    logging.disable()
    warm_up, small, large = (dict(costs(simulated(ues, 1), simulated(ues, 2))) for ues in (1, 40, 400))
    print(f"simulated samples: {40 * SECONDS:,} | {400 * SECONDS:,}")
    for name in warm_up:
        print(f"  {name}: {small[name]} | {large[name]}")
