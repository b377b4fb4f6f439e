import itertools

import numpy as np
import pyarrow as pa

from replay.playback import as_fleet, in_turn
from throughput_core.samples import concatenate


def log(ues, times):
    return pa.record_batch({"ue_id": list(ues), "time": np.array(times, float), "throughput_mbps": [1.0] * len(ues)})


def play_times(*logs):
    return np.concatenate([played.times for played in in_turn(logs)]).tolist()


def test_runs_play_in_turn_with_idle_time_closed_up():
    assert play_times(log("aaabbb", [5, 6, 8, 0, 1, 2]), log("ccc", [9e6, 9e6, 9e6 + 1])) == [
        5,
        6,
        8,
        9,
        10,
        11,
        12,
        12,
        13,
    ]


def test_interleaved_ues_stay_interleaved():
    assert play_times(log("ababcab", [1, 1, 2, 2, 2, 3, 3])) == [1, 1, 2, 2, 2, 3, 3]


def test_each_lap_gets_fresh_ues_and_later_times():
    first, second = itertools.islice(in_turn([log("aaa", [1, 2, 3])], loop=True), 2)
    assert (first.times.tolist(), second.times.tolist()) == ([1, 2, 3], [4, 5, 6])
    assert second.samples["ue_id"][0] != first.samples["ue_id"][0]


def test_each_ue_of_a_fleet_plays_one_run_whole(feed):
    fleet = concatenate(played.samples for played in as_fleet(feed, 12)).to_pandas()
    totals = fleet.groupby("ue_id")["throughput_mbps"].sum().round(3)
    assert len(totals) == 12
    assert set(totals) == set(feed.to_pandas().groupby("ue_id")["throughput_mbps"].sum().round(3))
    assert set(fleet.groupby("ue_id")["time"].diff().dropna().round(3)) == {1}
