import numpy as np
import pyarrow as pa
import pytest

from throughput_core.cadence import Cadence
from throughput_core.clock import GRACE_S, FeedClock
from throughput_core.samples import keys

START = 1.7e9
WRONG = {
    "tomorrow": lambda t: t + 86_400,
    "ahead": lambda t: t + 200,
    "1970": lambda t: 0 * t,
    "milliseconds": lambda t: t * 1000,
    "yesterday": lambda t: t - 86_400,
    "fast": lambda t: START + 3 * (t - START),
    "stuck": lambda t: START + 0 * t,
}


def advance(times, ues, step_s=1):
    return FeedClock().advance(np.ravel(times), keys(pa.array(map(str, np.ravel(ues)))), Cadence.of(step_s))


def fleet(ues, rounds, step_s=1):
    """A row for each round."""
    times, names = np.meshgrid(START + step_s * np.arange(rounds), np.arange(ues), indexing="ij")
    return times, names


@pytest.mark.parametrize("wrong", WRONG)
@pytest.mark.parametrize(("ues", "places"), [(3, slice(1)), (3, slice(2, 3)), (1000, slice(150))])
def test_wrong_clocks_neither_race_nor_freeze_the_feed(wrong, ues, places):
    times, names = fleet(ues, 1200)
    right = times[:, 0].copy()
    times[:, places] = WRONG[wrong](times[:, places])
    timing = advance(times, names)
    lead, watermark = (each.reshape(times.shape)[:, -1] for each in (timing.lead, timing.watermark))
    assert np.abs(lead - right)[5:].max() <= 20
    assert right[-1] - 910 <= watermark[-1] < right[-1] + 20


def test_a_few_late_clocks_do_not_hold_the_watermark_back():
    times, names = fleet(100, 600)
    times[:, :5] -= 360
    timing = advance(times, names)
    assert timing.watermark[-1] == START + 599 - GRACE_S


@pytest.mark.parametrize("ahead", [200, 600, 86_400])
def test_a_ue_that_uploads_in_bursts_cannot_outvote_the_fleet(ahead):
    times, ues = [], []
    for second in range(600):
        burst = range(second + ahead - 59, second + ahead + 1) if second % 60 == 59 else ()
        times += [*[second] * 20, *burst]
        ues += [*range(1, 21), *[99] * len(burst)]
    lead = advance(np.array(times, float), ues).lead
    assert (lead[-1], np.diff(lead).max()) == (599, 1)


@pytest.mark.parametrize("every_s", [1, 20])
def test_a_third_that_is_six_minutes_behind_is_waited_for_and_inflates_nothing(every_s):
    times, names = fleet(300, 600)
    arrivals = np.where(names < 100, np.ceil(times / every_s) * every_s + 0.5, times)
    times[:, :100] -= 360
    order = np.argsort(arrivals.ravel(), kind="stable")
    timing = advance(times.ravel()[order], names.ravel()[order])
    assert timing.lead[-1] == START + 599 and timing.elapsed[-1] <= 599 + 360
    assert (timing.time >= timing.watermark).all() and timing.lead[-1] - timing.watermark[-1] < 700


def test_the_watermark_waits_for_bundles():
    times, names = (each.reshape(10, 100, 50).transpose(0, 2, 1) for each in fleet(50, 1000))
    timing = advance(times, names)
    assert (timing.time >= timing.watermark).all() and timing.lead[-1] - timing.watermark[-1] < 300


@pytest.mark.parametrize(("ues", "step_s"), [(1, 1), (500, 1), (500, 900)])
@pytest.mark.parametrize("jump", [90, 1e6, -1e6])
@pytest.mark.parametrize("are_new_ues", [False, True])
def test_when_every_clock_jumps_the_feed_follows(ues, step_s, jump, are_new_ues):
    times, names = fleet(ues, 600, step_s)
    times[300:] += jump
    names[300:] += ues * are_new_ues
    timing = advance(times, names, step_s)
    np.testing.assert_array_equal(
        timing.lead.reshape(times.shape)[340 if are_new_ues else 303 :, -1], times[340 if are_new_ues else 303 :, -1]
    )
    assert timing.watermark[-1] == times[-1, -1] - GRACE_S
    assert (np.diff(timing.elapsed) >= 0).all() and timing.elapsed[-1] <= 599 * step_s + 90


def test_one_ue_that_goes_on_after_a_large_fleet_has_gone_is_followed():
    times, names = fleet(20_000, 20)
    later = START + 5000 + np.arange(400.0)
    assert advance(np.r_[times.ravel(), later], np.r_[names.ravel(), [-1] * 400]).lead[-1] == later[-1]


@pytest.mark.parametrize("ues", [5, 100])
@pytest.mark.parametrize("every_s", [30, 120, 600])
def test_a_fast_clock_that_uploads_in_bursts_does_not_drag_the_watermark(ues, every_s):
    times, names = [], []
    for second in range(2000):
        burst = range(second, second + every_s) if second and second % every_s == 0 else ()
        times += [*[second] * ues, *burst]
        names += [*range(ues), *[-1] * len(burst)]
    timing = advance(np.array(times, float), names)
    assert np.mean(timing.time < timing.watermark) < 0.01
    assert timing.lead[-1] == 1999 and timing.watermark[-1] > 1000


def test_the_watermark_comes_back_when_the_fleet_does():
    """As after a backlog, in which a partition that holds only a fast clock is read last."""
    times, names = (each.ravel() for each in fleet(40, 1100))
    alone, cut = START + 600 + np.arange(560.0), 40 * 560
    timing = advance(np.r_[times[:cut], alone, times[cut:]], np.r_[names[:cut], [-1] * 560, names[cut:]])
    assert np.count_nonzero(timing.time < timing.watermark) < 100


@pytest.mark.parametrize("step_s", [900, 3600])
def test_a_clock_two_steps_fast_does_not_lead_a_slow_feed(step_s):
    times, names = fleet(100, 50, step_s)
    times[:, 7] += 2 * step_s
    assert advance(times, names, step_s).lead[-1] == times[-1, 0]


def test_a_missed_step_does_not_hold_up_one_slow_series():
    times = START + 3600.0 * np.array([0, 1, 2, 4, 5, 8, 9])
    assert advance(times, [0] * 7, 3600).lead.tolist() == times.tolist()
