import json
import resource
import shutil
import signal
import stat
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from batch_trainer.fitting.training import train
from harness.faults import ORIGIN, fault_run
from harness.ports import free_port
from harness.product import Running, read_scores, wait_for
from replay.playback import as_fleet
from tests.kafka.test_messages import drain
from throughput_core.wire import json_rows


def messages(samples):
    return [
        (ue.encode(), row.encode())
        for ue, row in zip(samples["ue_id"].to_pylist(), json_rows(samples).to_pylist(), strict=True)
    ]


def test_crashes_a_broker_restart_and_a_rebalance_lose_no_sample(broker, model_file, feed, tmp_path):
    fleet = as_fleet(feed, 100)
    played = [each.part(at, at + 2000) for each in fleet for at in range(0, len(each.times), 2000)]
    disturbed, calm = fault_run(broker, tmp_path, model_file, played, kills=3)
    once = disturbed.drop_duplicates(ORIGIN).sort_values(ORIGIN, ignore_index=True)
    assert len(once) == len(calm) == 40_000
    columns = [*ORIGIN, "ue_id", "last_value", "boosted"]
    pd.testing.assert_frame_equal(once[columns], calm.sort_values(ORIGIN, ignore_index=True)[columns])


def test_partitions_added_to_the_topic_are_shared_out(broker, tmp_path):
    topic = broker.topic(2)
    options = ["--kafka", broker.address, "--topic", topic, "--group", topic, "--river", "off"]
    with Running(tmp_path, *options) as first, Running(tmp_path, *options) as second:
        wait_for(lambda: [each.metrics()("assigned_partitions") for each in (first, second)] == [1, 1])
        with closing(broker.admin()) as admin:
            admin.create_partitions({topic: 6})
        wait_for(lambda: [each.metrics()("assigned_partitions") for each in (first, second)] == [3, 3])


def test_history_and_learning_survive_a_restart_and_a_torn_row_is_dropped(broker, model_file, feed, tmp_path):
    topic, state, scores = broker.topic(1), tmp_path / "state", tmp_path / "scores.csv"
    options = ["--model", model_file, "--state", state, "--scores", scores, "--rewind", 0, "--river", "auto"]
    broker.send(topic, messages(feed[:1000]))
    drain(broker, topic, *options)
    with scores.open("a") as file:
        file.write('"simulated-2-1",17672')
    broker.send(topic, messages(feed[1000:]))
    assert "restored 5 UEs" in drain(broker, topic, *options).stderr
    drain(broker, topic, "--model", model_file, "--group", "whole", "--scores", tmp_path / "whole.csv")
    restarted, whole = (read_scores(path).drop(columns="river") for path in (scores, tmp_path / "whole.csv"))
    pd.testing.assert_frame_equal(restarted, whole, check_exact=True)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (state, state / "checkpoint")] == [0o700, 0o600]


def test_a_damaged_checkpoint_is_set_aside_and_history_is_rebuilt(broker, feed, tmp_path):
    topic, state = broker.topic(1), tmp_path / "state"
    broker.send(topic, messages(feed[:100]))
    drain(broker, topic, "--state", state)
    (state / "checkpoint").write_bytes((state / "checkpoint").read_bytes()[:-500])
    broker.send(topic, messages(feed[100:110]))
    assert "set aside" in drain(broker, topic, "--state", state, "--scores", tmp_path / "scores.csv").stderr
    assert (state / "checkpoint.damaged").exists()
    assert read_scores(tmp_path / "scores.csv")["last_value"].notna().tolist() == [True] * 10


def test_a_full_disk_stops_the_daemon_loudly_and_loses_nothing(broker, feed, tmp_path):
    topic, scores = broker.topic(1), tmp_path / "scores.csv"
    broker.send(topic, messages(feed))

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    assert (
        f"cannot write {scores}"
        in drain(broker, topic, "--scores", scores, preexec_fn=limit_file_size, fails=True).stderr
    )
    assert scores.read_text()[-1:] in ("", "\n")
    drain(broker, topic, "--scores", scores)
    assert sorted(set(read_scores(scores)["offset"])) == list(range(len(feed)))


def test_sighup_loads_a_new_model_and_a_bad_one_leaves_the_old(broker, training, model_file, feed, tmp_path):
    topic, path, scores = broker.topic(1), shutil.copy(model_file, tmp_path / "live.model"), tmp_path / "scores.jsonl"
    other = train(training.data, [], trials=1, seed=5, horizons=[5]).model
    feed_options = ["--kafka", broker.address, "--topic", topic, "--group", topic, "--state", tmp_path / "state"]
    with Running(tmp_path, *feed_options, "--model", path, "--scores", scores) as daemon:
        broker.send(topic, messages(feed[:500]))
        daemon.wait_until("samples_total", 500)
        assert "another daemon" in drain(broker, topic, "--state", tmp_path / "state", fails=True).stderr

        path.write_text("not a model")
        daemon.process.send_signal(signal.SIGHUP)
        assert daemon.wait_until("model_reloads_total", result="failure")("model_info", model=training.model.identity)
        other.save(path)
        daemon.process.send_signal(signal.SIGHUP)
        broker.send(topic, messages(feed[500:]))
        assert daemon.wait_until("samples_total", len(feed))("model_info", model=other.identity)
        daemon.stop()
    rows = [json.loads(line) for line in scores.read_text().splitlines()]
    assert [row["offset"] for row in rows] == list(range(len(feed)))
    assert np.sum(["last_value" not in row for row in rows]) == 5


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_without_a_broker_the_daemon_waits_unready_and_stops_cleanly(tmp_path, how):
    with Running(tmp_path, "--kafka", f"127.0.0.1:{free_port()}", "--topic", "samples", "--river", "off") as daemon:
        wait_for(lambda: "waiting for Kafka" in daemon.output)
        assert (daemon.get("/readyz"), daemon.get("/healthz")[0]) == ((503, "waiting for Kafka\n"), 200)
        daemon.stop(how)
