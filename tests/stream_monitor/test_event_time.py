import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from stream_monitor.sources.kafka import merge as merging
from stream_monitor.sources.kafka.merge import Merge
from tests.event_time import START, alarms, alarms_in_order, as_batch, assert_windows_match, faulty_fleet
from tests.stored.test_released_formats import restarted
from tests.support import process, scrape, service
from throughput_core.cadence import EACH_SECOND
from throughput_core.clock import GRACE_S


def frame(scores):
    return scores.samples.to_pandas().assign(**scores.mbps)


def merged(arrivals, partition_of, random):
    """As Kafka would hand them over: chunks of any size, from any partition that is not paused."""
    queues = {int(n): rows.assign(offset=np.arange(len(rows))) for n, rows in arrivals.groupby(partition_of)}
    merge, count = Merge(), len(queues)
    while queues:
        number = random.choice(sorted(queues.keys() - merge.ahead(count)))
        size = int(random.choice([40, 300, 5000]))
        chunk, queues[number] = queues[number][:size], queues[number][size:]
        merge.add(
            as_batch(chunk),
            {"partition": np.full(len(chunk), number), "offset": chunk["offset"].to_numpy()},
            EACH_SECOND,
        )
        queues = {number: rest for number, rest in queues.items() if len(rest)}
        if released := merge.release(queues):
            yield released.samples


@settings(max_examples=12, phases=[Phase.generate])
@given(
    seed=st.integers(0, 999),
    partitions=st.integers(2, 12),
    late_s=st.sampled_from([0, 3, 360]),
    outage_s=st.sampled_from([0, 1200, 9000]),
)
def test_any_interleaving_of_partitions_gives_the_figures_and_alarms_of_the_samples_in_order(
    model, seed, partitions, late_s, outage_s
):
    random, table = np.random.default_rng(seed), faulty_fleet(12, 2400, seed=seed)
    table = table[
        table["time"] >= START + late_s * (np.arange(len(table)) % 3 > 0)
    ]  # The gateway is late from the start.
    table.loc[table["time"] >= START + 2000, "time"] += outage_s * (late_s < 360)
    ue = table["ue_id"].str.removeprefix("ue-").astype(int)
    arrivals = table.iloc[np.argsort(table["time"] + late_s * (ue % 3 == 0), kind="stable")]
    # Partitions of very different sizes, each with late and punctual UEs in the same proportion.
    uneven = np.minimum(random.geometric(0.4, 4), partitions)[ue[arrivals.index] // 3]
    daemon = service(model)
    scores = pd.concat([frame(process(daemon, samples)) for samples in merged(arrivals, uneven, random)])
    assert len(scores) == len(table) and scores["last_value"].isna().sum() <= 24
    assert_windows_match(metrics := scrape(daemon), scores)
    assert alarms(metrics) == alarms_in_order(model, table[table["time"] <= daemon.monitors.counts.watermark + GRACE_S])
    assert metrics("drift_alarms_total") >= 1 and metrics("too_late_samples_total") == 0


def test_a_partition_of_wrong_clocks_neither_empties_nor_freezes_the_windows(model):
    table = faulty_fleet(12, 1500)
    wrong = {"ue-0": -1e6, "ue-1": 1e6}
    arrivals = table.assign(time=table["time"] + table["ue_id"].map(wrong).fillna(0))
    daemon, partition_of = service(model), table["ue_id"].str.removeprefix("ue-").astype(int).clip(upper=3)
    scores = pd.concat(
        [
            frame(process(daemon, each))
            for each in merged(arrivals[:-120], partition_of[:-120], np.random.default_rng(0))
        ]
    )
    scores = pd.concat([scores, frame(process(daemon, as_batch(arrivals[-120:])))])  # Then it goes on live.
    assert len(scores) == len(table)
    assert_windows_match(metrics := scrape(daemon), scores[~scores["ue_id"].isin(wrong)])
    assert metrics("drift_alarms_total") >= 1


def test_what_waits_is_bounded_however_far_one_partition_is_behind(monkeypatch):
    monkeypatch.setattr(merging, "_MOST_WAITING", 6000)
    merge, rows, added = Merge(), faulty_fleet(10, 5000), 0
    while not merge.ahead(2):
        merge.add(
            as_batch(rows[added : added + 500]),
            {"partition": np.zeros(500, int), "offset": added + np.arange(500)},
            EACH_SECOND,
        )
        added += 500
        assert merge.release([0, 1]) is None
    assert (added, merge.first_waiting(0)) == (3000, 0)
    assert len(merge.release([0]).samples) == 3000 and merge.first_waiting(0) is None


def test_a_sample_behind_the_watermark_is_counted_and_enters_the_windows_that_reach_back_to_it(model):
    table, daemon = faulty_fleet(20, 400), service(model)
    is_late = (table["ue_id"] == "ue-1") & (table["time"] < START + 350)
    scores = pd.concat(
        [frame(process(daemon, as_batch(rows))) for rows in (table[table["ue_id"] != "ue-1"], table[is_late])]
    )
    assert_windows_match(metrics := scrape(daemon), scores)
    assert metrics("too_late_samples_total") == 350


@pytest.mark.parametrize("at", [100, 330, 700])
def test_windows_open_periods_and_alarms_go_on_after_a_restart(model, tmp_path, at):
    table = faulty_fleet(12, 1500)
    before, _, save = restarted(tmp_path / "before", model)
    first = process(before, as_batch(table[: 12 * at + 5]))
    save()
    after, *_ = restarted(shutil.copytree(tmp_path / "before", tmp_path / "after"), model, river="auto")
    second, undisturbed = (process(each, as_batch(table[12 * at + 5 :])) for each in (after, before))
    assert_windows_match(metrics := scrape(after), pd.concat([frame(first), frame(second)]))
    np.testing.assert_array_equal(second.drift, undisturbed.drift)
    np.testing.assert_equal(
        *({k: v.tobytes() for k, v in each.monitors.cells.health.snapshot().items()} for each in (after, before))
    )
    assert metrics("scored_samples_total", scope="all") == len(second.samples)


def test_a_predictor_that_a_checkpoints_windows_lack_has_no_figures_for_them(model, tmp_path):
    table = faulty_fleet(4, 200)
    before, _, save = restarted(tmp_path / "before", None)
    process(before, as_batch(table[:400]))
    save()
    after, *_ = restarted(shutil.copytree(tmp_path / "before", tmp_path / "after"), model)
    process(after, as_batch(table[400:]))
    metrics = scrape(after)
    assert metrics("window_samples", window="5m") == 796
    assert [bool(metrics("mae_bytes_per_second", predictor="boosted", window=each)) for each in ("1m", "5m")] == [
        True,
        False,
    ]
