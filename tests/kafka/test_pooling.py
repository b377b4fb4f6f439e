"""Several daemons and their cell alarms, against the real broker."""

import json
from contextlib import ExitStack

import numpy as np
import pytest

from harness.fleets import START, as_samples, with_fault
from harness.product import Running, wait_for
from tests.kafka.test_event_time import send
from tests.kafka.test_messages import drain
from tests.support import process, service, steady_fleet


@pytest.fixture(scope="module")
def fleet():
    """With eight UEs in a cell, none of three daemons could tell its silence alone."""
    fleet = with_fault(steady_fleet(cells=12, ues=8, seconds=2400, step_s=5), ["cell-1", "cell-5"], 600, 0.05, 1000)
    fleet["time"] += np.random.default_rng(0).uniform(0, 0.4, len(fleet)).round(3)  # Each measures another cadence.
    return with_fault(with_fault(fleet, ["cell-2", "cell-7"], 700, None, 1300), None, 1600, 0.4, 2000)


@pytest.fixture(scope="module")
def expected(fleet):
    process(alone := service(), as_samples(fleet))
    events = {(each.event, each.cell_id, each.time // 30, each.mbps) for each in alone.monitors.events.take()}
    assert len(events) == 10
    return events


def announced(broker, topic):
    events = [json.loads(message.value) for message in broker.read(topic)]
    return [(each["event"], each.get("cell_id"), each["time"] // 30, each.get("mbps")) for each in events]


def start_three(stack, broker, tmp_path, topic, *options):
    feed = "--kafka", broker.address, "--topic", topic, "--group", topic, "--river", "off"
    daemons = [stack.enter_context(Running(tmp_path, *feed, *options)) for _ in range(3)]
    wait_for(lambda: [daemon.metrics()("assigned_partitions") for daemon in daemons] == [2, 2, 2])
    return daemons


def test_three_daemons_announce_once_what_one_would_find(broker, fleet, expected, tmp_path):
    topic, cells, events = broker.topic(6), broker.topic(3), broker.topic(2)
    broker.send(cells, [(None, b"\xff"), (b"key", None), (None, b'{"type": "sums/1"}')])
    with ExitStack() as stack:
        daemons = start_three(stack, broker, tmp_path, topic, "--cells-topic", cells, "--events-topic", events)
        send(broker, topic, fleet)
        wait_for(lambda: len(announced(broker, events)) >= len(expected), 40)
        assert sum(daemon.metrics()("cell_collapses_total") for daemon in daemons) == 2
        assert "is no message of a daemon" in daemons[0].output
    found = announced(broker, events)
    assert len(found) == len(expected)
    # Pooled sums are added in another order, which can turn the last digit.
    rates = [{each[:3]: each[3] for each in events} for events in (found, expected)]
    assert rates[0] == pytest.approx(rates[1], abs=0.0015)
    assert {message.key for message in broker.read(cells) if b"heard" in (message.value or b"")} == {
        cell.encode() for cell in fleet["cell_id"].unique()
    }


def test_when_a_daemon_is_killed_the_others_announce_its_cells(broker, fleet, expected, tmp_path):
    topic, cells, events = broker.topic(6), broker.topic(1), broker.topic(1)
    is_early = fleet["time"] < START + 500
    with ExitStack() as stack:
        daemons = start_three(stack, broker, tmp_path, topic, "--cells-topic", cells, "--events-topic", events)
        send(broker, topic, fleet[is_early])
        wait_for(lambda: sum(daemon.metrics()("samples_total") for daemon in daemons) == is_early.sum())
        daemons[0].kill()
        wait_for(lambda: [daemon.metrics()("assigned_partitions") for daemon in daemons[1:]] == [3, 3])
        send(broker, topic, fleet[~is_early])
        # The votes that it had open are lost, which makes a small cell's count too unsteady to tell silence.
        wanted = {each[:3] for each in expected if each[1] not in ("cell-2", "cell-7")}
        wait_for(lambda: wanted <= {each[:3] for each in announced(broker, events)}, 40)


@pytest.mark.parametrize("is_pooled", [False, True])
def test_a_restart_in_the_middle_of_a_fault_repeats_and_loses_no_event(broker, fleet, expected, tmp_path, is_pooled):
    topic, path = broker.topic(2), tmp_path / "events.jsonl"
    options = "--state", tmp_path / "state", "--events", path, *(("--cells-topic", broker.topic(2)) * is_pooled)
    for _, half in fleet.groupby(fleet["time"] > START + 780):
        send(broker, topic, half)
        drain(broker, topic, *options)
    found = [json.loads(line) for line in path.read_text().splitlines()]
    assert sorted((each["event"], each.get("cell_id") or "") for each in found) == sorted(
        (event, cell or "") for event, cell, *_ in expected
    )
