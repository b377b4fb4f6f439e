from collections import OrderedDict

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.throughput_core.reference_features import READINGS, features_of
from throughput_core.cadence import Cadence
from throughput_core.features.context import Context, Outcome
from throughput_core.features.daily import Daily
from throughput_core.features.groups import standard_history
from throughput_core.features.history import CORE_FEATURES, FIRST, FOLLOWS, LATE, History
from throughput_core.features.scaling import Scaling
from throughput_core.state.keytable import KeyTable

NAN = float("nan")


def advance(times, rates=None):
    rates = rates or range(1, len(times) + 1)
    samples = pa.record_batch({"ue_id": ["a"] * len(times), "time": times, "throughput_mbps": list(rates)})
    return History(10).advance(Context.of(samples, ()), Outcome.of(samples), np.zeros(len(times)))


@pytest.mark.parametrize(
    ("times", "status", "last"),
    [
        pytest.param([1, 1, 2], [FIRST, FOLLOWS, FOLLOWS], [NAN, 1, 2], id="a repeated time is a sample"),
        pytest.param([1, 5, 3, 6], [FIRST, FOLLOWS, LATE, FOLLOWS], [NAN, 1, NAN, 2], id="late leaves history alone"),
        pytest.param([1, 301, 602], [FIRST, FOLLOWS, FIRST], [NAN, 1, NAN], id="history expires"),
        pytest.param([1, 9e9, 2, 3], [FIRST, FIRST, FIRST, FOLLOWS], [NAN, NAN, NAN, 3], id="far future costs history"),
        pytest.param([50, 1, 2, 3, 4], [FIRST, LATE, LATE, FIRST, FOLLOWS], [NAN] * 4 + [4], id="a clock set back"),
    ],
)
def test_what_odd_times_do_to_a_ues_history(times, status, last):
    features = advance(times)
    assert features.status.tolist() == status
    np.testing.assert_array_equal(features.last, last)


def test_features_are_relative_to_the_last_value_and_the_level():
    features = advance([0, 1, 2, 3, 4, 6], [30, 0, 50, 20, 10, 999])
    x, scale = dict(zip(CORE_FEATURES, features.values[:, -1], strict=True)), 0.4 * 10 + 0.6 * 22 + 1
    assert features.scale[-1] == pytest.approx(scale)
    expected = {"lag_2": 20, "lag_4": 0, "average_5": 22, "median_3": 20, "median_5": 20, "recent_max": 50}
    assert {name: x[name] * scale + 10 for name in expected} == pytest.approx(expected, abs=1e-4)
    assert [x[name] for name in ("last", "gap_s", "since_pause_s", "burst_mbit")] == [10, 2, 5, 80]


ROWS = st.fixed_dictionaries(
    {
        "ue_id": st.sampled_from("aaab"),
        "time": st.sampled_from([0, 0.25, 1, 1, 1, 2, 45]),
        "throughput_mbps": st.sampled_from([0.0, 0.0, 0.5, 7.0, 64.0, 64.0, 333.0, 900.0]),
        "cell_id": st.sampled_from([None, "c", "c", "d"]),
        **dict.fromkeys(["latitude_deg", "longitude_deg"], st.sampled_from([NAN, 51.0, 51.0001])),
        **dict.fromkeys(READINGS, st.sampled_from([NAN, -9.0, -9.0, 12.0])),
    }
)


@settings(max_examples=60)
@given(rows=st.lists(ROWS, min_size=25, max_size=70))
def test_every_feature_equals_a_plain_computation_from_the_series_past(rows):
    times = dict.fromkeys("ab", 1.7e9)
    for row in rows:
        row["time"] = times[row["ue_id"]] = times[row["ue_id"]] + row["time"]
    samples = pa.RecordBatch.from_pylist(rows)
    values = History(10).advance(Context.of(samples, ()), Outcome.of(samples), np.zeros(len(rows))).values
    for at, row in enumerate(rows):
        past = [each for each in rows[: at + 1] if each["ue_id"] == row["ue_id"]]
        expected = features_of(past) if len(past) > 1 else dict.fromkeys(CORE_FEATURES, NAN)
        assert dict(zip(CORE_FEATURES, values[:, at], strict=True)) == pytest.approx(expected, 1e-3, 1e-3, nan_ok=True)


@given(keys=st.lists(st.integers(1, 12), max_size=200), capacity=st.integers(1, 8), cut=st.integers(0, 200))
def test_the_key_table_drops_the_least_recently_seen_also_across_a_restart(keys, capacity, cut):
    before, after = (KeyTable(np.dtype("f8"), capacity, idle_s=60) for _ in range(2))
    found = [*zip(*before.find(np.array(keys[:cut], np.uint64), np.zeros(len(keys[:cut]))), strict=True)]
    after.restore(before.snapshot())
    found += zip(*after.find(np.array(keys[cut:], np.uint64), np.zeros(len(keys[cut:]))), strict=True)
    held = OrderedDict()
    for key, (slot, is_new) in zip(keys, found, strict=True):
        assert is_new == (key not in held)
        if is_new:
            held[key] = held.popitem(last=False)[1] if len(held) == capacity else len(held) + 1
        held.move_to_end(key)
        assert slot == held[key]


def test_a_large_table_reuses_the_rows_of_silent_keys():
    table = KeyTable(np.dtype("f8"), capacity=1_000_000, idle_s=300)
    table.find(np.arange(1, 200_001, dtype=np.uint64), np.arange(200_000) / 100)
    assert (len(table), table.evictions) == (30_001, 0)


def test_at_100_ms_a_burst_is_in_mbit_and_on_a_slow_feed_the_limits_stretch():
    def last_features(step_s):
        samples = pa.record_batch({"ue_id": ["a"] * 21, "time": step_s * np.arange(21), "throughput_mbps": [50.0] * 21})
        (history := History(1)).rescale(Scaling.of(Cadence.of(step_s)))
        values = history.advance(Context.of(samples, ()), Outcome.of(samples), np.zeros(21)).values
        return [values[CORE_FEATURES.index(name), -1] for name in ("burst_mbit", "since_pause_s")]

    assert last_features(0.1) == pytest.approx([100, 2])
    assert last_features(900.0) == [50 * 20 * 900, 20 * 900]


@pytest.mark.parametrize("step_s", [1, 300, 900, 3600])
def test_slow_feeds_know_the_hour_and_yesterdays_course(step_s):
    times = 1_767_225_600 + step_s * np.arange(600.0)
    rates = 10 + times % 86_400 // 3600 + times % (10 * 86_400) // 86_400 / 2
    samples, history = (
        pa.record_batch({"ue_id": ["a"] * 600, "time": times, "throughput_mbps": rates}),
        standard_history(1),
    )
    history.rescale(Scaling.of(Cadence.of(step_s)))
    features = history.advance(Context.of(samples, ()), Outcome.of(samples), np.zeros(600))
    hour, yesterday, change = (features.values[history.names.index(name)] for name in Daily.features)
    if step_s == 1:
        assert np.isnan([hour, yesterday, change]).all()
        return
    day = 86_400 // step_s
    assert hour == pytest.approx(times % 86_400 / 3600) and np.isnan(yesterday[:day]).all()
    assert (features.last + features.scale * yesterday)[day:] == pytest.approx(rates[:-day], abs=1e-4)
    assert (features.scale * change)[day + 1 :] == pytest.approx(np.diff(rates[:-day]), abs=1e-4)
