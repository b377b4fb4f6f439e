"""Fleets built from real drives, with faults to put into them."""

import numpy as np
import pandas as pd
import pyarrow as pa

START = 1_767_225_600
COLUMNS = ("throughput_mbps", "active", "rsrp_dbm", "sinr_db", "radio_type")


def drive_fleet(drives, cells, ues, seconds, seed=0, step_s=1, keeps_its_drive=False):
    """Each cell has `ues` UEs. One joins a random drive at a random point, and at its end another takes its place.

    With a longer `step_s`, each sample is the mean of that many rows.
    """
    drives = drives.sort_values("ue_id", kind="stable", ignore_index=True)
    lengths = drives.groupby("ue_id").size().to_numpy()
    starts, random, count = np.cumsum(lengths) - lengths, np.random.default_rng(seed), cells * ues
    drive = random.choice(len(lengths), count, p=lengths / lengths.sum())  # As at any later time.
    place, turn, rows, turns = random.integers(lengths[drive]), np.zeros(count, int), [], []
    for _ in range(0, seconds, step_s):
        rows.append(starts[drive] + place)
        turns.append(turn.copy())
        place += step_s
        has_ended = place >= lengths[drive]
        place[has_ended], turn[has_ended] = 0, turn[has_ended] + 1
        if not keeps_its_drive:
            drive[has_ended] = random.integers(len(lengths), size=has_ended.sum())
    recorded = drives.reindex(columns=COLUMNS)
    if step_s > 1:
        rates = recorded["throughput_mbps"].where(recorded["active"].fillna(True).astype(bool))
        means = rates.rolling(step_s, min_periods=1).mean()
        recorded = recorded.assign(throughput_mbps=means.fillna(0), active=means.notna())
    fleet, seats = recorded.take(np.concatenate(rows)).reset_index(drop=True), np.tile(np.arange(count), len(rows))
    return fleet.assign(
        ue_id=_names("ue-", np.concatenate(turns) * count + seats),
        cell_id=_names("cell-", seats // ues),
        time=START + np.repeat(np.arange(0.0, seconds, step_s), count),
    )


def _names(prefix, numbers):
    codes, distinct = pd.factorize(numbers)
    return pd.Categorical.from_codes(codes, [f"{prefix}{number}" for number in distinct])


def with_fault(fleet, cells, at_s, share, until_s=np.inf):
    """`share` is of the throughput: a number, a function of the seconds since the fault began, or None for silence."""
    since = fleet["time"] - START - at_s
    is_hit = (since >= 0) & (since < until_s - at_s) & (fleet["cell_id"].isin(cells) if cells else True)
    if share is None:
        return fleet[~is_hit]
    factor = share(since.clip(lower=0)) if callable(share) else share
    return fleet.assign(throughput_mbps=fleet["throughput_mbps"].mask(is_hit, fleet["throughput_mbps"] * factor))


def as_samples(fleet):
    columns = {name: pa.Table.from_pandas(fleet[[name]], preserve_index=False)[name].combine_chunks() for name in fleet}
    is_text = {name: name.endswith(("_id", "_type", "direction")) for name in columns}
    return pa.record_batch({name: each.cast(pa.string()) if is_text[name] else each for name, each in columns.items()})
