import json
import random
import ssl
import time
from collections import Counter
from contextlib import closing
from threading import Event

import pandas as pd
import pytest
from kafka import KafkaProducer, TopicPartition

from harness.broker import PASSWORD, USER
from harness.product import Running, cli, read_scores
from tests.support import real_logs, write_log
from throughput_core.forest.model import Model
from throughput_core.kafka.connection import Connection
from throughput_core.kafka.consumer import Consumer


def sample(ue, time, mbps=10.0, **more):
    return json.dumps({"ue_id": ue, "time": time, "throughput_mbps": mbps, **more}).encode()


def drain(broker, topic, *more, address=None, **options):
    feed = ["--kafka", address or broker.address, "--topic", topic, "--group", topic]
    return cli("run", *feed, "--stop-at-end", "--river", "off", "--listen", "off", *more, **options)


@pytest.mark.parametrize("replay_options", [[], ["--keep-times", "--per-message", 100]])
def test_a_drive_test_scores_the_same_through_kafka_as_from_files(broker, model_file, tmp_path, replay_options):
    logs, topic = real_logs("ucc-5g/test"), broker.topic()
    cli("run", logs, "--model", model_file, "--river", "off", "--listen", "off", "--scores", tmp_path / "files.csv")
    cli("replay", logs, "--kafka", broker.address, "--topic", topic, *replay_options)
    drain(broker, topic, "--model", model_file, "--scores", tmp_path / "kafka.csv")
    columns = ["ue_id", "throughput_mbps", "last_value", "boosted"]
    files, kafka = (
        read_scores(tmp_path / name)[columns].sort_values("ue_id", kind="stable", ignore_index=True)
        for name in ("files.csv", "kafka.csv")
    )
    assert len(files) == 13_413
    pd.testing.assert_frame_equal(kafka, files, check_exact=True)


def test_in_one_partition_adaptive_and_its_interval_are_the_same_too(broker, model_file, log, tmp_path):
    topic = broker.topic(1)
    cli("run", log, "--model", model_file, "--river", "off", "--listen", "off", "--scores", tmp_path / "files.csv")
    cli("replay", log, "--kafka", broker.address, "--topic", topic, "--keep-times")
    drain(broker, topic, "--model", model_file, "--scores", tmp_path / "kafka.csv")
    files, kafka = (read_scores(tmp_path / name) for name in ("files.csv", "kafka.csv"))
    pd.testing.assert_frame_equal(kafka[files.columns], files, check_exact=True)


def test_every_good_sample_is_scored_and_every_bad_one_is_a_dead_letter(broker, tmp_path):
    bad = {
        b'{"ue_id": "imsi-001010000000001", "time": 1,': "malformed",
        b"\xff\xfe": "malformed",
        b"": "malformed",
        b"[1, 2]": "wrong_type",
        sample("u", 1, "fast"): "wrong_type",
        sample("u", 1, float("nan")): "not_finite",
        sample("u", 1, -1): "negative",
        sample("u", 1, 1e9): "above_ceiling",
        sample("u", 1, None): "no_throughput",
        sample(None, 1): "no_ue_id",
        sample("u", "01/02/2024 10:00"): "bad_time",
        b'{"x": ' + b"[" * 50_000 + b"]" * 50_000 + b"}": "too_deep",
        sample("u" * 600_000, 1): "oversize",
        b"junk\n" * 5000: "malformed",
        None: "tombstone",
    }
    huge = sample("u", 1, padding="x" * 1_500_000)
    messages = [(f"ue{n % 7}".encode(), sample(f"ue{n % 7}", n // 7)) for n in range(1400)]
    for value in (*bad, huge):
        messages.insert(
            random.Random(len(messages)).randrange(len(messages)),
            (None if bad.get(value) == "no_ue_id" else b"u", value),
        )
    messages.append((b"m", b"\n".join([sample("m", 1), b"{oops", b"", sample("m", 2), b""])))
    messages.append((b"m", json.dumps(json.loads(sample("m", "1970-01-01T00:00:03Z")), indent=2).encode()))
    topic, dead, out = broker.topic(**{"max.message.bytes": "4000000"}), broker.topic(), broker.topic()
    broker.send(topic, messages, max_request_size=4_000_000)

    done = drain(broker, topic, "--dead-letter-topic", dead, "--scores-topic", out)

    scores = [json.loads(record.value) for record in broker.read(out)]
    assert len({(each["partition"], each["offset"], each["position"]) for each in scores}) == len(scores) == 1403
    assert [(each["time"], each["position"]) for each in scores if each["ue_id"] == "m"] == [(1, 0), (2, 3), (3, 0)]
    letters = [(record.value, {k: v.decode() for k, v in record.headers}) for record in broker.read(dead)]
    assert b"".join(value for value, about in letters if about["part"] != "1/1") == huge
    expected = [(value or b"", reason) for value, reason in bad.items()] + [(b"{oops", "malformed")]
    assert Counter((v, about["reason"]) for v, about in letters if about["part"] == "1/1") == Counter(expected)
    assert {about["topic"] for _, about in letters} == {topic}
    assert "17 rejected" in done.stdout
    assert done.stderr.count("rejected topic") == 5
    assert "001010000000001" not in done.stderr


def test_a_feed_with_its_own_names_and_unit_in_every_codec(broker, tmp_path):
    topic = broker.topic(1)
    for second, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        line = {"rnti": 70, "stamp": 1710408600_000 + 1000 * second, "dl": 2500 * second, "pad": "x" * 500}
        broker.send(topic, [(b"70", json.dumps(line).encode())], compression_type=codec)
    names = ["--column", "ue_id=rnti", "--column", "time=stamp", "--column", "throughput=dl", "--unit", "kbps"]
    drain(broker, topic, *names, "--scores", tmp_path / "scores.csv")
    scores = read_scores(tmp_path / "scores.csv")
    assert scores["throughput_mbps"].tolist() == [0, 2.5, 5, 7.5]
    assert scores["time"].diff().tolist()[1:] == [1, 1, 1]


def test_a_fleet_plays_its_ues_at_once_with_times_from_now_on(broker, feed, tmp_path):
    topic = broker.topic()
    cli("replay", write_log(tmp_path / "a.csv", feed[:100]), "--kafka", broker.address, "--topic", topic, "--fleet", 30)
    records = broker.read(topic)
    sent = pd.DataFrame([json.loads(record.value) for record in records])
    assert [record.key.decode() for record in records] == sent["ue_id"].tolist()
    assert sent.groupby("ue_id").size().tolist() == [20] * 30
    assert sent["time"].max() - sent["time"].min() < 21
    assert abs(sent["time"].min() - records[0].timestamp / 1000) < 60


def test_ues_on_two_partitions_and_messages_lost_to_retention_are_counted(broker, tmp_path):
    topic = broker.topic(2)
    broker.send(topic, [(b"a", sample("a", second)) for second in range(10)])
    drain(broker, topic)
    broker.send(topic, [(b"a", sample("a", second)) for second in range(10, 30)])
    partition = broker.read(topic)[0].partition
    broker.send(topic, [(str(key).encode(), sample("stray", 1)) for key in range(20)])
    with closing(broker.admin()) as admin:
        admin.delete_records({TopicPartition(topic, partition): 25})
    with Running(tmp_path, "--kafka", broker.address, "--topic", topic, "--group", topic) as daemon:
        metrics = daemon.wait_until("samples_total", 25)
        assert (metrics("lost_messages_total"), metrics("misrouted_ues_total")) == (15, 1)
        assert "retention deleted 15 messages" in daemon.output


@pytest.mark.parametrize(("start", "expected"), [("latest", 0), ("2020-01-01T00:00", 5), ("2100-01-01", 0)])
def test_a_new_group_starts_where_it_is_told(broker, start, expected):
    topic = broker.topic(1)
    broker.send(topic, [(b"a", sample("a", second)) for second in range(5)])
    assert f"\n{expected} samples (" in drain(broker, topic, "--from", start).stdout


def test_a_mistyped_topic_is_reported_and_not_created(broker):
    assert "no topic 'smaples'" in drain(broker, "smaples", fails=True).stderr
    assert "no topic 'scroes'" in drain(broker, broker.topic(), "--scores-topic", "scroes", fails=True).stderr
    with closing(broker.admin()) as admin:
        assert not {"smaples", "scroes"} & set(admin.list_topics())


@pytest.fixture(scope="module")
def one_sample(broker):
    topic = broker.topic(1)
    broker.send(topic, [(b"a", sample("a", 1))])
    return topic


def secured(broker, topic, address, *options, password=PASSWORD, fails=False):
    env = {"STREAM_MONITOR_SASL_PASSWORD": password}
    done = drain(broker, topic, *options, "--group", random.random(), address=address, env=env, fails=fails)
    assert password not in done.stdout + done.stderr
    return done.stderr if fails else done.stdout


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_sasl_over_tls_takes_the_right_password_and_names_a_wrong_one(broker, one_sample, mechanism):
    login = ["--tls-ca", broker.folder / "ca.pem", "--sasl-mechanism", mechanism, "--sasl-username", USER]
    assert "\n1 samples" in secured(broker, one_sample, broker.sasl_address, *login)
    refusal = secured(broker, one_sample, broker.sasl_address, *login, password="hunter2", fails=True)
    assert "wrong user name or password" in refusal


def test_mutual_tls_takes_the_right_certificates_and_names_a_wrong_one(broker, one_sample):
    trust, address = ["--tls-ca", broker.folder / "ca.pem"], broker.mutual_address
    assert "\n1 samples" in secured(broker, one_sample, address, *trust, "--tls-cert", broker.folder / "client.pem")
    assert "certificate is not trusted" in secured(broker, one_sample, address, "--tls", fails=True)
    assert "client certificate" in secured(broker, one_sample, address, *trust, fails=True)


@pytest.mark.parametrize(("down", "up"), [("downlink", "uplink"), ("DL_TCP", "UL_TCP"), (None, "Upload")])
def test_each_direction_of_a_ue_has_its_own_history_from_kafka_and_from_files(broker, tmp_path, down, up):
    lines = [sample("a", k, mbps, direction=way) for k in range(40) for mbps, way in ((200, down), (10, up))]
    (log := tmp_path / "log.jsonl").write_bytes(b"\n".join(lines))
    broker.send(topic := broker.topic(1), [(b"a", line) for line in lines])
    for done in (drain(broker, topic), cli("run", log, "--river", "off", "--listen", "off")):
        assert "the last value's MAE is 0.00 Mbit/s" in done.stdout
    cli("train", log, "--out", tmp_path / "model", "--trials", 1, "--horizon", "off")
    assert Model.load(tmp_path / "model").info.held_out["last_value"].mae == 0


@pytest.mark.parametrize(
    ("option", "complaint"),
    [
        ("sasl.jaas.config=hunter2", "TLS and SASL have settings of their own"),
        ("enable.auto.commit=true", "not a Kafka option that can be set"),
        ("client.idd=hunter2", "did you mean 'client_id'"),
        ("fetch.min.bytes=hunter2", "cannot take this value"),
        ("hunter2", "KEY=VALUE"),
        ("request.timeout.ms=1", "do not fit together"),
    ],
)
def test_a_kafka_option_that_cannot_work_is_named_without_its_value(broker, one_sample, option, complaint):
    errors = drain(broker, one_sample, "--kafka-option", option, fails=True).stderr
    assert complaint in errors and "hunter2" not in errors


def test_a_plain_openssl_ca_is_trusted_with_the_defaults_of_python_3_13(broker, one_sample, monkeypatch):
    def strict_context(lenient=ssl.create_default_context, **options):
        context = lenient(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict_context)
    files = {"ca_file": broker.folder / "ca.pem", "cert_file": broker.folder / "client.pem"}
    with closing(Consumer(Connection(broker.mutual_address, **files), one_sample, "tls", None, Event())) as consumer:
        consumer.join()
        assert consumer.bounds([0]) == {0: (0, 1)}


def test_a_feed_of_which_nothing_is_accepted_fails_with_its_keys_and_can_be_read_again(broker):
    lines = [json.dumps({"rnti": 70, "stamp": second, "dl": 5, "001010000000001": 1}).encode() for second in range(50)]
    broker.send(topic := broker.topic(1), [(b"70", line) for line in lines])
    done = drain(broker, topic, fails=True)
    assert "was rejected (50 no_throughput)" in done.stderr and "Their keys: rnti, stamp, dl." in done.stderr
    assert "oldest first" not in done.stdout
    names = ["--column", "ue_id=rnti", "--column", "time=stamp", "--column", "throughput=dl", "--unit", "mbps"]
    assert "\n50 samples (" in drain(broker, topic, *names).stdout


def test_nested_messages_and_those_without_a_ue_or_a_time(broker, tmp_path):
    def scored(messages, *options):
        topic = broker.topic()
        with closing(KafkaProducer(bootstrap_servers=broker.address)) as producer:
            for value, key in messages:
                producer.send(topic, json.dumps(value).encode(), key, timestamp_ms=now_ms)
        drain(broker, topic, "--scores", tmp_path / f"{topic}.csv", *options)
        return read_scores(tmp_path / f"{topic}.csv")[["ue_id", "time", "throughput_mbps"]].astype({"ue_id": str})

    now_ms = 1000 * int(time.time())
    telegraf = [({"fields": {"rate": 5}}, b"a"), ({"fields.rate": 6, "ue_id": "b", "time": 7}, b"a"), ({}, None)]
    rows = scored(telegraf, "--column", "throughput=fields.rate", "--unit", "mbps")
    assert rows.to_numpy().tolist() == [["a", now_ms / 1000, 5], ["b", 7, 6]]
    gnb = [
        ({"time": 9, "ues": [{"rnti": 70, "rate": 1e6}, {"rnti": 71, "rate": 2e6}]}, b"cell"),
        ({"ues": []}, b"cell"),
    ]
    rows = scored(gnb, "--column", "throughput=ues[].rate", "--column", "ue_id=ues[].rnti", "--unit", "bps")
    assert rows.to_numpy().tolist() == [["70", 9, 1], ["71", 9, 2]]
