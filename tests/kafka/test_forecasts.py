import json
from contextlib import closing

import pandas as pd
from kafka import KafkaProducer

import stream_monitor as sm
from harness.product import Running, cli, read_scores, wait_for
from tests.kafka.test_messages import drain, sample
from tests.support import write_log


def test_each_sample_gets_one_message_keyed_by_ue_also_across_a_restart(broker, model_file, feed, tmp_path):
    topic, forecasts, path = broker.topic(1), broker.topic(), tmp_path / "forecasts.csv"
    options = "--model", model_file, "--forecasts-topic", forecasts, "--forecasts", path, "--state", tmp_path / "state"
    for half in (feed[:1002], feed[1002:]):
        log = write_log(tmp_path / "log.csv", half)
        cli("replay", log, "--kafka", broker.address, "--topic", topic, "--keep-times")
        drain(broker, topic, *options, "--below", 40)
    expected = sm.forecast(model_file, write_log(tmp_path / "log.csv", feed), below=40).drop(columns="direction")
    messages = sorted(
        ((each.key, json.loads(each.value)) for each in broker.read(forecasts)), key=lambda m: m[1]["offset"]
    )
    assert [key.decode() for key, _ in messages] == feed["ue_id"].to_pylist()
    sent = pd.json_normalize([value for _, value in messages], "forecasts", ["ue_id", "time", "last_value", "version"])
    for rows in (sent, read_scores(path)):
        pd.testing.assert_frame_equal(rows[expected.columns].astype(expected.dtypes), expected)

    cli("replay", log, "--kafka", broker.address, "--topic", topic)
    assert "has other columns" in drain(broker, topic, *options, fails=True).stderr


def test_a_compacted_topic_would_keep_each_series_latest(broker, model_file, tmp_path):
    topic, forecasts = broker.topic(1), broker.topic(1)
    feed = "--kafka", broker.address, "--topic", topic, "--group", topic, "--forecasts-topic", forecasts
    with (
        Running(tmp_path, *feed, "--model", model_file),
        closing(KafkaProducer(bootstrap_servers=broker.address)) as sender,
    ):
        for message in (sample("é", 5), sample("é", 6, direction="UL"), sample("é", 4), sample("b", 7)):
            sender.send(topic, message)
        wait_for(lambda: b"b" in [each.key for each in broker.read(forecasts)])
    sent = [(each.key.decode(), json.loads(each.value)["time"]) for each in broker.read(forecasts)]
    assert sent == [("é", 5), ("é/uplink", 6), ("b", 7)]


def test_bundled_messages_hold_the_same_lines_in_each_ues_order(broker, model_file, log, feed, tmp_path):
    topic, scores, path = broker.topic(1), broker.topic(), tmp_path / "scores.jsonl"
    cli("replay", log, "--kafka", broker.address, "--topic", topic, "--per-message", 100)
    drain(broker, topic, "--model", model_file, "--scores", path, "--scores-topic", scores, "--per-message", 40)
    messages, lines = broker.read(scores), path.read_bytes().splitlines()
    assert max(len(each.value.splitlines()) for each in messages) == 40 and len(messages) < 70
    for ue in feed["ue_id"].unique().to_pylist():
        sent = [line for each in messages if each.key.decode() == ue for line in each.value.splitlines()]
        assert sent == [line for line in lines if json.loads(line)["ue_id"] == ue]
