"""Topics, groups and transactions that change under the daemon."""

import signal
import threading
import time
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.structs import OffsetAndMetadata

from harness.product import Running, read_scores, wait_for
from tests.kafka.test_messages import drain, sample
from throughput_core.kafka.consumer import _Assignor


def numbered(start, end):
    return [(b"a", sample("a", second)) for second in range(start, end)]


def following(broker, topic, folder, *more):
    return Running(folder, "--kafka", broker.address, "--topic", topic, "--group", topic, "--river", "off", *more)


def delete(broker, topic):
    with closing(broker.admin()) as admin:
        admin.delete_topics([topic])
        wait_for(lambda: topic not in admin.list_topics())


@contextmanager
def transactions(broker, topic):
    with closing(KafkaProducer(bootstrap_servers=broker.address, transactional_id=topic)) as producer:
        producer.init_transactions()

        def begin(messages):
            producer.begin_transaction()
            for key, value in messages:
                producer.send(topic, value, key, partition=0).get(30)
            return producer

        yield begin


@pytest.mark.parametrize("how", ["watching", "frozen", "stopped"])
def test_a_topic_that_is_created_again_is_read_from_its_beginning(broker, tmp_path, how):
    topic, scores = broker.topic(1), tmp_path / "scores.csv"
    options = ["--state", tmp_path / "state", "--scores", scores, "--from", "latest"]
    with following(broker, topic, tmp_path, *options) as daemon:
        daemon.wait_until("ready")
        broker.send(topic, numbered(0, 100))
        daemon.wait_until("samples_total", 100)
        if how == "stopped":
            daemon.stop()
        elif how == "frozen":
            daemon.process.send_signal(signal.SIGSTOP)
        delete(broker, topic)
        if how == "watching":
            wait_for(
                lambda: daemon.get("/readyz") == (503, f"waiting for the topic '{topic}', which has been deleted\n")
            )
        broker.send(broker.topic(1, topic), numbered(100, 400))
        if how == "stopped":
            output = drain(broker, topic, *options).stderr
        else:
            daemon.process.send_signal(signal.SIGCONT)
            wait_for(lambda: daemon.metrics()("samples_total") >= 400 and daemon.get("/readyz")[0] == 200)
            daemon.stop()
            output = daemon.output
    assert set(read_scores(scores)["time"]) == set(range(400))
    assert "deleted and created again" in output


@pytest.mark.parametrize(("retained_from", "lost"), [(0, 0), (130, 30)])
def test_when_the_groups_offsets_have_expired_the_checkpoints_count(broker, tmp_path, retained_from, lost):
    topic, state = broker.topic(1), ["--state", tmp_path / "state", "--kafka-option", "session.timeout.ms=6000"]
    broker.send(topic, numbered(0, 100))
    drain(broker, topic, *state)
    broker.send(topic, numbered(100, 200))
    with closing(broker.admin()) as admin:
        admin.delete_records({TopicPartition(topic, 0): retained_from})
        wait_for(lambda: admin.delete_groups([topic]) and not admin.list_group_offsets(topic)[topic])
    done = drain(broker, topic, *state)
    assert f"\n{100 - lost} samples (" in done.stdout
    assert (f"retention deleted {lost} messages" in done.stderr) == bool(lost)
    assert f"\n{200 - retained_from} samples (" in drain(broker, topic, *state, "--group", f"{topic}-new").stdout


def test_messages_that_retention_takes_from_a_running_daemon_are_counted(broker, tmp_path):
    broker.send(topic := broker.topic(1), numbered(0, 10))
    with following(broker, topic, tmp_path) as daemon, closing(broker.admin()) as admin:
        daemon.wait_until("samples_total", 10)
        daemon.process.send_signal(signal.SIGSTOP)
        time.sleep(0.5)  # Its last fetch comes back empty.
        broker.send(topic, numbered(10, 30))
        admin.delete_records({TopicPartition(topic, 0): 25})
        daemon.process.send_signal(signal.SIGCONT)
        assert daemon.wait_until("samples_total", 15)("lost_messages_total") == 15


@pytest.mark.parametrize("is_added_meanwhile", [False, True])
def test_partitions_added_around_a_quick_restart_are_read(broker, tmp_path, is_added_meanwhile):
    def add_partition():
        with closing(broker.admin()) as admin:
            admin.create_partitions({topic: 2})
        broker.send(topic, numbered(0, 10), partition=1)

    topic, state = broker.topic(1), ["--state", tmp_path / "state"]
    drain(broker, topic, *state)
    if is_added_meanwhile:
        add_partition()
    with following(broker, topic, tmp_path, *state) as daemon:
        daemon.wait_until("ready")
        if not is_added_meanwhile:
            add_partition()
        assert daemon.wait_until("samples_total", 10)("assigned_partitions") == 2


def test_an_offset_behind_an_open_transaction_is_kept(broker):
    broker.send(topic := broker.topic(1), numbered(0, 100))
    with transactions(broker, topic) as begin:
        transaction = begin(numbered(100, 110))
        # As `kafka-consumer-groups --reset-offsets --to-latest` would.
        with closing(KafkaConsumer(bootstrap_servers=broker.address, group_id=topic)) as other:
            other.commit({TopicPartition(topic, 0): OffsetAndMetadata(110, "", -1)})
        assert "\n0 samples (" in drain(broker, topic).stdout
        transaction.commit_transaction()
    broker.send(topic, numbered(110, 115))
    assert "\n5 samples (" in drain(broker, topic).stdout


def test_a_quiet_partition_that_ends_in_markers_has_caught_up_while_another_is_busy(broker, tmp_path):
    topic, done = broker.topic(2), threading.Event()
    with transactions(broker, topic) as begin:
        begin(numbered(0, 10)).commit_transaction()
        begin(numbered(10, 20)).abort_transaction()

    def endlessly():
        while not done.wait(0.01):
            yield b"b", sample("b", time.time())

    sender = threading.Thread(target=broker.send, args=(topic, endlessly(), 1))
    sender.start()
    try:
        with following(broker, topic, tmp_path) as daemon:
            daemon.wait_until("samples_total", 100)
            wait_for(lambda: daemon.metrics()("catching_up") == 0, seconds=15)
            assert daemon.metrics()("lost_messages_total") == 0
    finally:
        done.set()
        sender.join()


def test_the_first_daemon_back_knows_the_others_expired_offsets_too(broker, tmp_path):
    topic, brief = broker.topic(2), ["--from", "latest", "--kafka-option", "session.timeout.ms=6000"]
    options = [["--state", tmp_path / name, *brief] for name in "ab"]
    with following(broker, topic, tmp_path, *options[0]) as a, following(broker, topic, tmp_path, *options[1]) as b:
        wait_for(lambda: [each.metrics()("assigned_partitions") for each in (a, b)] == [1, 1])
        a.stop(), b.stop()
    for partition in (0, 1):
        broker.send(topic, numbered(0, 100), partition)
    with closing(broker.admin()) as admin:
        wait_for(lambda: admin.delete_groups([topic]) and not admin.list_group_offsets(topic)[topic])
    assert "\n200 samples (" in drain(broker, topic, *options[0]).stdout


def test_daemons_with_and_without_state_all_get_partitions():
    subscription = SimpleNamespace(topics=["samples"])
    names = {"a": "static-1", "b": None, "c": "static-2", "d": None}
    members = [SimpleNamespace(member_id=k, group_instance_id=v, metadata=subscription) for k, v in names.items()]
    shares = _Assignor.assign(SimpleNamespace(partitions_for_topic=lambda _: set(range(8))), members)
    assert [len(share.partitions()) for share in shares.values()] == [2] * 4


def test_a_stray_message_does_not_fail_a_group_that_has_read_samples(broker):
    broker.send(topic := broker.topic(1), numbered(0, 10))
    drain(broker, topic)
    broker.send(topic, [(b"a", None)])
    assert ["1 rejected" in drain(broker, topic).stdout for _ in range(2)] == [True, False]


def test_from_the_latest_offset_a_wrong_column_loses_nothing_either(broker, tmp_path):
    topic = broker.topic(1)
    with following(broker, topic, tmp_path, "--from", "latest", "--column", "ue_id=rnti") as daemon:
        daemon.wait_until("ready")
        broker.send(topic, numbered(0, 10))
        daemon.wait_until("rejected_samples_total", 10)
    assert "\n10 samples (" in drain(broker, topic, "--from", "latest").stdout
