"""How soon faults are named in fleets built from the test drives, and how often healthy ones raise an alarm."""

import logging

import numpy as np

import stream_monitor as sm
from benchmarks.workloads import COUNTERS, DATA
from harness.fleets import START, as_samples, drive_fleet, with_fault
from replay.logs import Logs
from stream_monitor.daemon import BATCH_ROWS
from stream_monitor.service import Service
from stream_monitor.settings import RunSettings
from stream_monitor.sources.files import FileSource
from stream_monitor.status import Status
from throughput_core.samples import numbers

HEALTHY_S, FAULTY_CELLS = 3600, 20
FAULTS = {  # Each one's share of the throughput, and when it should have been named.
    "a fall to 5%": (0.05, 150),
    "a fall to 40%": (0.4, 300),
    "silence": (None, 300),
    "an even slide to 10% in an hour": (lambda since: 1 - 0.9 * since / 3600, 2400),
    "a slide to 10% by equal factors": (lambda since: 0.1 ** (since / 3600), 1433),
}


def alarms(samples):
    service = Service(FileSource(Logs([]), Status()), None, RunSettings(river="off", listen="off"))
    for start in range(0, len(samples), BATCH_ROWS):
        batch = samples.slice(start, BATCH_ROWS)
        service.pipeline.process(batch, numbers(batch, "time"))
    return [event for event in service.monitors.events.take() if event.is_alarm]


def delays(drives, keeps_its_drive):
    """A sample every five seconds keeps it quick, and gives the same votes."""
    found, beside_network = {name: [] for name in (*FAULTS, "the network at 40%")}, 0
    for seed in range(3):
        at_s = HEALTHY_S + 5 * seed
        healthy = fleet = drive_fleet(drives, 12 * FAULTY_CELLS, 40, at_s + 2500, seed, 5, keeps_its_drive)
        cells = {name: [f"cell-{FAULTY_CELLS * k + j}" for j in range(FAULTY_CELLS)] for k, name in enumerate(FAULTS)}
        for name, (share, _) in FAULTS.items():
            fleet = with_fault(fleet, cells[name], at_s, share)
        first = {
            each.cell_id: each.time - START - at_s
            for each in alarms(as_samples(fleet))[::-1]
            if each.time > START + at_s
        }
        for name in FAULTS:
            found[name] += [first.get(cell, np.inf) for cell in cells[name]]
        small = healthy[healthy["cell_id"].isin(cells["silence"])]
        events = alarms(as_samples(with_fault(small, None, at_s, 0.4)))
        since = [each.time - START - at_s for each in events if not each.cell_id]
        found["the network at 40%"].append(since[0] if len(since) == 1 and since[0] > 0 else np.inf)
        beside_network += sum(each.cell_id is not None and each.time > START + at_s for each in events)
    for name, seconds in found.items():
        limit = FAULTS.get(name, (None, 300))[1]
        print(
            f"  {name}: median {np.median(seconds):.0f} s, {np.mean(np.array(seconds) <= limit):.0%} within {limit} s"
        )
    print(f"  {beside_network} cells had an alarm beside the network's")


def false_alarms(drives, keeps_its_drive, sizes=(1, 6, 20, 50), cells=100, days=1):
    """Without pooling, which gives one daemon's alarms. A sample is a period's mean."""
    for ues in sizes:
        fleet, counts = drive_fleet(drives, cells, ues, days * 86_400, ues, 30, keeps_its_drive), []
        samples, spread = as_samples(fleet), np.random.default_rng(0).permutation(len(fleet["ue_id"].cat.categories))
        for daemons in (1, 3, 16):
            daemon = spread[fleet["ue_id"].cat.codes] % daemons
            counts.append(sum(len(alarms(samples.filter(daemon == k))) for k in range(daemons)))
        print(
            f"  {ues} UEs a cell, {cells * days} cell-days: {counts} false alarms with 1, 3 and 16 daemons", flush=True
        )


def counters():
    both = sm.read([DATA / "cell-counters" / name for name in ("train", "test")], **COUNTERS).sort_values("time")
    for site, rows in both.assign(ue_id=both["cell_id"]).groupby("cell_id"):
        end, found = rows["time"].max(), []
        for at in np.arange(end - 86_400, end - 7199, 3600):
            faulty = with_fault(rows, None, at - START, 0.2, at - START + 7200)
            found.append(any(at <= each.time <= at + 7200 for each in alarms(as_samples(faulty))))
        days = np.ptp(rows["time"]) / 86_400
        print(f"{site}: {len(alarms(as_samples(rows)))} alarms in {days:.1f} days;", end=" ")
        print(f"a fall to 20% is found from {sum(found)} of its last day's {len(found)} hours")


def main():
    logging.disable()
    drives, training_drives = (sm.read(DATA / "ucc-5g" / name) for name in ("test", "train"))
    for title, keeps_its_drive in (("UEs that come and go", False), ("UEs that repeat their drive", True)):
        print(title)
        delays(drives, keeps_its_drive)
        false_alarms(drives, keeps_its_drive)
        print("  on the training drives, where the limits were set:")
        false_alarms(training_drives, keeps_its_drive, sizes=(50,))
    counters()
    logging.disable(logging.NOTSET)
