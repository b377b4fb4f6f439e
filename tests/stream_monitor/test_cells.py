import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import stream_monitor as sm
from harness.fleets import START, as_samples, drive_fleet, with_fault
from harness.product import BYTES_PER_MBIT, cli
from stream_monitor.checkpoint import Progress, StateFolder
from tests.support import process, real_logs, scrape, service, steady_fleet

COUNTERS = {"column": {"throughput": "down"}, "unit": "bit/2m"}


def events(fleet, daemon=None, **settings):
    process(daemon := daemon or service(**settings), as_samples(fleet))
    return [each for each in daemon.monitors.events.take() if not each.event.startswith("drift")]


def named(found):
    return [(each.event, each.cell_id) for each in found]


@pytest.fixture(scope="module")
def drives():
    return sm.read(real_logs("ucc-5g/test"))


@pytest.fixture(scope="module")
def real_fleet(drives):
    return drive_fleet(drives, cells=6, ues=40, seconds=4500, keeps_its_drive=True)


@pytest.mark.parametrize(
    ("cells", "share", "event", "within_s"),
    [
        (["cell-2"], 0.05, "cell_collapsed", 150),
        (["cell-2"], 0.4, "cell_degraded", 300),
        (["cell-2"], None, "cell_silent", 300),
        (["cell-2"], lambda since: 1 - 0.9 * since / 3600, "cell_degraded", 2400),
        (None, 0.4, "network_degraded", 300),
    ],
)
def test_in_a_fleet_of_real_drives_each_fault_is_named_in_time(real_fleet, cells, share, event, within_s):
    found = events(with_fault(real_fleet[real_fleet["time"] < START + 1811 + within_s + 150], cells, 1811, share))
    assert named(found[:1]) == [(event, cells and cells[0])] and 0 < found[0].time - START - 1811 <= within_s
    assert {each.cell_id for each in found} == {found[0].cell_id}


@pytest.mark.parametrize(("ues", "daemons"), [(1, 1), (6, 1), (20, 1), (20, 3), (50, 1), (50, 16)])
def test_healthy_fleets_of_real_drives_raise_at_most_one_alarm_in_fifty_cell_days(drives, ues, daemons):
    alarms = []
    for seed in range(5):
        fleet = drive_fleet(drives, cells=10, ues=ues, seconds=86_400, seed=seed, step_s=30)
        shares = fleet.groupby(fleet["ue_id"].cat.codes.astype(int) * 7919 % 104_729 % daemons)
        alarms += [each for _, share in shares for each in events(share) if each.is_alarm]
    assert len(alarms) <= 1


def test_real_counters_are_quiet_at_night_and_a_fall_on_their_last_day_is_found(tmp_path):
    logs, path = [real_logs(f"cell-counters/{name}") for name in ("train", "test")], tmp_path / "events.jsonl"
    options = "--column", "throughput=down", "--unit", "bit/2m", "--river", "off", "--listen", "off"
    cli("run", *logs, *options, "--events", path)
    alarms = pd.read_json(path, lines=True).query("event != 'cell_recovered'")["cell_id"].value_counts()
    assert alarms.get("ElBorn", 0) <= 1 and 1 <= alarms["LesCorts"] <= 2  # LesCorts has a real outage.
    for site, rows in sm.read(logs, **COUNTERS).groupby("cell_id"):
        at = (rows["time"].max() - 15 * 3600) // 86_400 * 86_400 + 13 * 3600
        found = events(with_fault(rows, None, at - START, 0.2, at - START + 7200).assign(ue_id="counter"))
        assert [each.cell_id for each in found if each.is_alarm and at < each.time < at + 1200] == [site]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({}, "capacity"),
        ({"rsrp_dbm": -110.0, "sinr_db": 2.0}, "coverage"),
        ({"sinr_db": 2.0}, "interference"),
        ({"radio_type": "3G", "rsrp_dbm": -110.0}, "fallback"),
    ],
)
def test_an_alarm_has_its_figures_and_cause_and_the_gauges_agree(changes, cause):
    fleet = with_fault(steady_fleet(seconds=1000), ["cell-1"], 600, 0.4)
    for name, value in changes.items():
        fleet.loc[(fleet["cell_id"] == "cell-1") & (fleet["time"] >= START + 600), name] = value
    (event,) = events(fleet, daemon := service())
    assert (event.event, event.cause, event.ues) == ("cell_degraded", cause, 10)
    assert (event.mbps, event.normal_mbps) == pytest.approx((20, 50), rel=0.1)
    metrics = scrape(daemon)
    assert metrics("cell_alarm", cell_id="cell-1", state="degraded", cause=cause) == 1
    rates = [metrics(f"cell_{name}_bytes_per_second", cell_id="cell-1") for name in ("throughput", "level")]
    assert np.divide(rates, BYTES_PER_MBIT) == pytest.approx((20, 50), rel=0.1)
    assert (metrics("cells_at_fault"), metrics("cell_collapsed"), metrics("network_degraded")) == (1, 0, 0)


def test_a_gauge_shows_a_collapse_as_soon_as_the_alarm_does_and_is_absent_for_a_silent_cell():
    fleet = with_fault(with_fault(steady_fleet(seconds=740), ["cell-1"], 600, 0.05), ["cell-2"], 600, None)
    is_idle = (fleet["cell_id"] == "cell-3") & (fleet["time"] >= START + 600)
    fleet = fleet.assign(active=~is_idle, throughput_mbps=fleet["throughput_mbps"].mask(is_idle, 0))
    found = events(fleet, daemon := service())
    assert sorted(named(found)) == [("cell_collapsed", "cell-1"), ("cell_silent", "cell-2"), ("cell_silent", "cell-3")]
    rates = [scrape(daemon)("cell_throughput_bytes_per_second", cell_id=f"cell-{k}") for k in (1, 2, 3)]
    assert rates == [pytest.approx(2.5 * BYTES_PER_MBIT, rel=0.15), None, None]


@pytest.mark.parametrize("share", [0.4, 0.05, None])
def test_a_long_fault_is_not_learned_and_ends_in_one_recovery(share):
    fleet = with_fault(steady_fleet(cells=4, seconds=10 * 3600, step_s=30), ["cell-1"], 3600, share, 9 * 3600)
    alarm, recovery = events(fleet)
    assert recovery.event == "cell_recovered" and 9 * 3600 < recovery.time - START < 9 * 3600 + 300
    assert alarm.normal_mbps == recovery.normal_mbps == pytest.approx(50, rel=0.1)


def test_after_a_day_a_lower_level_is_the_new_normal():
    fleet = with_fault(steady_fleet(cells=4, seconds=3 * 86_400, step_s=30), ["cell-1"], 3600, 0.4)
    alarm, recovery = events(fleet)
    assert recovery.reasons == ("new_normal",) and recovery.time - alarm.time == 86_400


@pytest.mark.parametrize("share", [0.3, None])
def test_what_happens_every_night_becomes_normal_but_not_by_day(share):
    fleet = steady_fleet(cells=4, ues=6, seconds=5 * 86_400, step_s=30)
    for day in range(5):
        fleet = with_fault(fleet, ["cell-1"], day * 86_400 + 3 * 3600, share, day * 86_400 + 6 * 3600)
    found = events(with_fault(fleet, ["cell-1"], 4.5 * 86_400, share, 4.6 * 86_400))
    assert [round((each.time - START) / 86_400, 1) for each in found if each.is_alarm] == [0.1, 1.1, 4.5]


def test_a_daily_cycle_raises_nothing_from_the_first_day_on():
    fleet = steady_fleet(cells=4, seconds=3 * 86_400, step_s=30)
    assert events(with_fault(fleet, None, 0, lambda since: 0.65 + 0.35 * np.cos(since / 86_400 * 2 * np.pi))) == []


@pytest.mark.parametrize("ues", [5, 40])
def test_no_one_ue_causes_or_hides_an_alarm(ues):
    def with_odd_ue(fleet, mbps, from_s, until_s):
        is_odd = (fleet["ue_id"] == "ue-0") & (fleet["time"] - START).between(from_s, until_s)
        flood = [fleet[is_odd].assign(throughput_mbps=mbps)] * 20
        return pd.concat([fleet[~is_odd], *flood]).sort_values("time", kind="stable")

    fleet = steady_fleet(cells=4, ues=ues, seconds=1500)
    for mbps, from_s, until_s in ((0.0, 700, 1500), (19_000.0, 0, 700), (19_000.0, 600, 1000)):
        assert events(with_odd_ue(fleet, mbps, from_s, until_s)) == []
    hidden = events(with_odd_ue(with_fault(fleet, ["cell-0"], 700, 0.05), 19_000.0, 700, 1500))
    assert [each.cell_id for each in hidden] == ["cell-0"]


def test_seven_cells_that_collapse_together_are_all_logged_and_written(tmp_path):
    cells = [f"cell-{k}" for k in range(7)]
    with_fault(steady_fleet(cells=20, ues=5, seconds=1200), cells, 500, 0.05, 800).to_csv(tmp_path / "log.csv")
    options = "--events", tmp_path / "events.jsonl", "--river", "off", "--listen", "off"
    done = cli("run", tmp_path / "log.csv", *options)
    written = list(map(json.loads, (tmp_path / "events.jsonl").read_text().splitlines()))
    assert sorted((each["event"], each["cell_id"]) for each in written) == [
        (event, cell) for event in ("cell_collapsed", "cell_recovered") for cell in cells
    ]
    assert done.stderr.count("has collapsed") == 7 and "7 cell_collapsed" in done.stdout


def test_a_fault_of_the_network_is_one_alarm_and_a_cell_that_falls_further_has_its_own():
    fleet = with_fault(with_fault(steady_fleet(seconds=2000), None, 600, 0.4, 1500), ["cell-1"], 1000, 0.1)
    assert named(events(fleet)) == [
        ("network_degraded", None),
        ("cell_collapsed", "cell-1"),
        ("network_recovered", None),
    ]
    assert named(events(with_fault(steady_fleet(), None, 600, 0.02).drop(columns="cell_id"))) == [
        ("network_degraded", None)
    ]
    assert named(events(with_fault(steady_fleet(), None, 600, 0.02))) == [("network_degraded", None)]
    assert named(events(with_fault(steady_fleet(cells=1), None, 600, 0.02))) == [("cell_collapsed", "cell-0")]

    idle = steady_fleet().assign(active=lambda rows: rows["time"] < START + 600)
    assert [(each.event, each.cause) for each in events(idle)] == [("network_degraded", "silence")]


def test_silence_does_not_count_while_the_feed_is_down_or_late_or_has_moved_to_another_daemon():
    fleet, most = steady_fleet(cells=12, seconds=2400), [f"cell-{k}" for k in range(1, 12)]
    assert events(with_fault(fleet, None, 600, None, 1500)) == []
    assert events(with_fault(fleet, most, 600, None, 1500)) == []

    gradually = fleet["time"] + ((fleet["time"] - START - 600) / 2).clip(0, 360) * (fleet["cell_id"] == "cell-1")
    assert events(fleet.iloc[np.argsort(gradually.to_numpy(), kind="stable")][: len(fleet) * 3 // 4]) == []

    events(fleet[fleet["time"] < START + 600], daemon := service())
    daemon.monitors.cells.health.expect_fewer()
    assert events(with_fault(fleet, most[:5], 600, None).query(f"time >= {START + 600}"), daemon) == []


def test_the_sensitivity_and_the_floor_can_be_set():
    slight, clear = (with_fault(steady_fleet(), ["cell-1"], 600, share) for share in (0.7, 0.4))
    assert events(slight) == events(clear, sensitivity=0.5) == []
    assert named(events(slight, sensitivity=2)) == [("cell_degraded", "cell-1")]
    (event,) = events(with_fault(steady_fleet(), ["cell-1"], 0, 0.1), floor_mbps=10)
    assert (event.event, event.cell_id, event.reasons) == ("cell_degraded", "cell-1", ("below_floor",))


def test_events_are_the_same_however_samples_are_batched_and_across_restarts(tmp_path):
    fleet = with_fault(with_fault(steady_fleet(seconds=1800), ["cell-1"], 611, 0.3, 1200), ["cell-2"], 700, None, 1300)
    state, found = StateFolder(tmp_path), []
    for start, end in pairwise(np.linspace(0, len(fleet), 14).astype(int)):
        state.load((daemon := service()).pipeline, {}, "samples", "group")
        found += events(fleet[start:end], daemon)
        state.save(daemon.pipeline, {}, Progress("samples"))
    assert found == events(fleet) and len(found) == 4


@pytest.mark.parametrize("at", [5, 40, 400])
def test_one_absurd_count_neither_causes_a_collapse_nor_hides_a_later_one(at):
    times, daemon = np.arange(1500.0), service()
    columns = {"ue_id": ["c"] * 1500, "cell_id": ["c"] * 1500, "time": times}
    rates = np.select([times == at, times >= 1200], [19_000, 0.1], 5.0)
    daemon.pipeline.process(pa.record_batch(columns | {"throughput_mbps": rates}), times)
    alarms = [(each.event, each.time > 1200) for each in daemon.monitors.events.take()]
    assert alarms == [("cell_collapsed", True)]


def test_one_small_cell_among_50_000_is_flagged_and_idle_ues_are_no_collapse():
    daemon = service(watched_cells=["cell-9"])
    names, random, flagged_at = pa.array([f"cell-{k}" for k in range(50_000)]), np.random.default_rng(0), []
    for second in range(0, 480, 2):
        rates, active = random.gamma(4, 10, len(names)), np.ones(len(names), bool)
        if 120 <= second < 400:
            rates[7], rates[8], active[8] = 1.0, 0.0, False
        columns = {"ue_id": names, "cell_id": names, "time": np.full(len(names), float(second)), "active": active}
        process(daemon, pa.record_batch(columns | {"throughput_mbps": rates}))
        if daemon.monitors.events.counts["cell_collapsed"] and not flagged_at:
            flagged_at, metrics = [second], scrape(daemon)
    assert flagged_at[0] - 120 < 300 and daemon.monitors.events.counts["cell_collapsed"] == 1
    assert [each.labels["cell_id"] for each in metrics.named("cell_collapsed") if each.value] == ["cell-7"]
    assert metrics("cells") == 50_000 and metrics("cell_samples", cell_id="cell-9")
    assert len(metrics.samples) < 5000
    assert scrape(daemon)("collapsed_cells") == 0


@pytest.mark.parametrize("day", [0, 3, 6])
def test_a_first_day_has_no_earlier_ones_whatever_its_date(day):
    fleet = steady_fleet(cells=1, ues=3, seconds=23 * 3600, step_s=30)
    daemon, days = service(), set()
    for _, hour in fleet.assign(time=fleet["time"] + day * 86_400).groupby(fleet["time"] // 3600):
        events(hour, daemon)
        days |= set(daemon.monitors.cells.health.cells.rows["days"][:2])
    assert days == {0}


@pytest.mark.parametrize("others", [0, 1, 2])
def test_the_silence_of_a_cell_that_has_most_ues_is_its_own(others):
    fleet = steady_fleet(cells=4 + others, seconds=2000)
    is_large = fleet["cell_id"].cat.codes < 4
    fleet = fleet.assign(
        cell_id=fleet["cell_id"].mask(is_large, "cell-0"), active=~is_large | (fleet["time"] < START + 600)
    )
    assert named(events(fleet[fleet["active"]] if others else fleet)) == [("cell_silent", "cell-0")]


def test_a_cell_that_comes_back_still_collapsed_has_not_recovered():
    fleet = with_fault(with_fault(steady_fleet(seconds=2400), ["cell-1"], 600, 0.05), ["cell-1"], 1200, None, 1800)
    assert [each.event for each in events(fleet)] == ["cell_collapsed", "cell_silent", "cell_collapsed"]


def test_only_one_direction_is_judged():
    down = with_fault(steady_fleet(cells=4, seconds=1800), ["cell-1"], 1200, 0.05)
    up = down.assign(direction="uplink", throughput_mbps=down["throughput_mbps"] / 10)
    both = pd.concat([down, up[up["time"] > START + 600]]).sort_values("time", kind="stable")
    assert events(both.astype({"direction": "string"})) == events(down)
    assert named(events(up)) == [("cell_collapsed", "cell-1")]


@pytest.mark.parametrize("ues", [1, 2])
def test_phones_that_report_each_minute_are_no_counters(drives, ues):
    assert events(drive_fleet(drives, cells=10, ues=ues, seconds=86_400, step_s=60)) == []


def test_a_whole_network_under_the_floor_from_the_start_is_one_alarm_without_a_cause():
    (event,) = events(steady_fleet(), floor_mbps=80)
    assert (event.event, event.cause, event.normal_mbps) == ("network_degraded", None, None)
