"""Two brokers that take requests of at most a million bytes, as Azure Event Hubs does."""

import signal
from contextlib import closing

import psutil
import pytest

from harness.broker import Broker
from harness.ports import free_port
from harness.product import Running, cli, wait_for
from tests.kafka.test_messages import drain
from tests.kafka.test_offsets import following, numbered
from tests.support import program

SETTINGS = {"socket.request.max.bytes": 1_000_000}


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    program("java"), program("mvn")
    with Broker(tmp_path_factory.mktemp("first"), settings=SETTINGS) as running:
        drain(running, running.topic(1))  # The groups' offsets now live here.
        yield running


@pytest.fixture
def second(first, tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("second"), joining=first, settings=SETTINGS) as running:
        yield running
        running.stop()


def test_a_partition_without_a_leader_is_waited_for_while_the_rest_are_read(first, second, tmp_path):
    topic, waiting = first.topic([1, 2]), (503, "waiting for a leader of partition 1\n")
    for partition in (0, 1):
        first.send(topic, numbered(0, 10), partition)
    second.stop()
    with following(first, topic, tmp_path) as daemon:
        assert daemon.wait_until("samples_total", 10)("samples_total") == 10
        wait_for(lambda: daemon.get("/readyz") == waiting and waiting[1] in daemon.output)
        assert daemon.metrics()("catching_up") == 0
        second.start()
        daemon.wait_until("samples_total", 20)
        daemon.wait_until("ready")

        second.stop()
        wait_for(lambda: daemon.get("/readyz") == waiting)
        first.send(topic, numbered(10, 15), 0)
        assert daemon.wait_until("samples_total", 25)("samples_total") == 25
        daemon.stop()


def test_a_broker_that_hangs_is_soon_waited_for(first, second, tmp_path):
    with following(first, first.topic([2]), tmp_path) as daemon:
        daemon.wait_until("ready")
        second.process.send_signal(signal.SIGSTOP)
        try:
            wait_for(lambda: daemon.get("/readyz")[0] == 503, seconds=8)
        finally:
            second.process.send_signal(signal.SIGCONT)
        daemon.wait_until("ready")


def test_after_an_unclean_election_reading_goes_on_where_the_logs_part(first, second, tmp_path):
    unclean = {"unclean.leader.election.enable": "true", "min.insync.replicas": "1"}
    with Broker(tmp_path / "third", joining=first, settings=SETTINGS | {"node.id": 3}) as third:
        with closing(first.admin()) as admin:
            admin.create_topics({(topic := "unclean"): {"assignments": {0: [2, 3]}, "configs": unclean}})
        with following(first, topic, tmp_path) as daemon:
            first.send(topic, numbered(0, 100), acks="all")
            third.stop()
            first.send(topic, numbered(100, 150))
            daemon.wait_until("samples_total", 150)
            second.stop()
            third.start()
            wait_for(lambda: "went back from offset 150 to 100" in daemon.output)
            first.send(topic, numbered(150, 160))
            assert daemon.wait_until("samples_total", 160)("samples_total") == 160
        third.stop()


def test_a_stop_while_the_scores_broker_is_down_ends_in_a_message_and_commits_nothing(first, second, tmp_path):
    topic, scores = first.topic([1]), first.topic([2])
    with following(first, topic, tmp_path, "--scores-topic", scores) as daemon:
        daemon.wait_until("ready")
        second.stop()
        first.send(topic, numbered(0, 10))
        daemon.wait_until("samples_total", 10)
        daemon.process.terminate()
        assert daemon.process.wait(60) == 1
        assert daemon.output.endswith(f"error: stopped before Kafka had taken every message for '{scores}'\n")
    assert "\n10 samples (" in drain(first, topic).stdout


@pytest.mark.parametrize("per_message", [10, 1000])
def test_requests_stay_under_a_million_bytes(first, tmp_path, per_message):
    rows = "".join(f"{ue}{'x' * 1000},{second},5\n" for second in range(1000) for ue in range(24))
    (log := tmp_path / "log.csv").write_text(f"ue_id,time,throughput_mbps\n{rows}")
    topic, scores = first.topic([1] * 24), first.topic([1] * 24)
    cli("replay", log, "--kafka", first.address, "--topic", topic, "--per-message", per_message)
    assert "\n24,000 samples (" in drain(first, topic, "--scores-topic", scores).stdout


def test_requests_that_the_broker_drops_are_not_retried_in_silence(first, tmp_path):
    (log := tmp_path / "log.csv").write_text("ue_id,time,throughput_mbps\n" + f"{'x' * 970},1,5\n" * 1000)
    larger = ["max.request.size=2000000", "delivery.timeout.ms=12000", "request.timeout.ms=5000"]
    options = ["--per-message", 1000, *(f"--kafka-option={each}" for each in larger)]
    errors = cli("replay", log, "--kafka", first.address, "--topic", first.topic([1]), *options, fails=True).stderr
    assert "or takes smaller requests" in errors and "did not take a message" in errors


def test_waiting_for_a_broker_leaks_no_files(tmp_path):
    options = ["--topic", "samples", "--river", "off", "--kafka-option", "bootstrap.timeout.ms=50"]
    with Running(tmp_path, "--kafka", f"127.0.0.1:{free_port()}", *options) as daemon:
        wait_for(lambda: "waiting for Kafka" in daemon.output)
        files = psutil.Process(daemon.process.pid).num_fds()
        wait_for(lambda: daemon.output.count("waiting for Kafka") == 2)
        assert psutil.Process(daemon.process.pid).num_fds() <= files + 5
