import json
import subprocess
import time

import pytest

from replay.logs import Logs
from tests.kafka.broker import free_port
from tests.support import Running, cli, program, read_scores


@pytest.fixture
def client():
    """The command for a short test against a real iperf3 server on loopback."""
    port = str(free_port())
    command = [program("iperf3"), "--server", "--bind", "127.0.0.1", "--port", port, "--forceflush"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        yield [
            "iperf3",
            "--client",
            "127.0.0.1",
            "--port",
            port,
            "--time",
            "2",
            "--interval",
            "0.5",
            "--bitrate",
            "20M",
        ]
        server.kill()


@pytest.mark.parametrize(
    ("options", "direction", "protocol", "mbps"),
    [
        ([], "uplink", "TCP", 20),
        (["--udp", "--reverse"], "downlink", "UDP", 20),
        (["--parallel", "3"], "uplink", "TCP", 60),
    ],
)
def test_a_real_test_is_read_with_its_direction(client, tmp_path, options, direction, protocol, mbps):
    subprocess.run([*client, *options, "--json", "--logfile", tmp_path / "test.json"], check=True)
    samples = Logs([tmp_path / "test.json"]).read_all().to_pandas()
    assert (len(samples), set(samples["direction"]), set(samples["protocol"])) == (4, {direction}, {protocol})
    assert samples["throughput_mbps"].mean() == pytest.approx(mbps, rel=0.3)


def test_a_failed_test_gives_iperf3s_own_error():
    command = [program("iperf3"), "--client", "127.0.0.1", "--port", str(free_port()), "--json"]
    failed = subprocess.run(command, capture_output=True, text=True)
    assert "Connection refused" in cli("describe", "-", input=failed.stdout, fails=True).stderr


def stream_lines(client):
    """Live where iperf3 has --json-stream (3.17 on). An older one's real intervals are sent slowly."""
    if "--json-stream" in subprocess.run(["iperf3", "--help"], capture_output=True, text=True).stdout:
        with subprocess.Popen([*client, "--json-stream"], stdout=subprocess.PIPE) as live:
            yield from live.stdout
    else:
        test = json.loads(subprocess.check_output([*client, "--json"]))
        for event, data in [("start", test["start"]), *(("interval", each) for each in test["intervals"])]:
            time.sleep(0.1)
            yield json.dumps({"event": event, "data": data}).encode() + b"\n"


def test_a_live_pipe_is_scored_line_by_line_and_stops_on_sigterm(client, tmp_path):
    with Running(tmp_path, "-", "--scores", tmp_path / "scores.csv", stdin=subprocess.PIPE) as daemon:
        intervals = 0
        for line in stream_lines(client):
            daemon.process.stdin.write(line)
            daemon.process.stdin.flush()
            if json.loads(line)["event"] == "interval" and intervals < 4:
                intervals += 1
                assert daemon.wait_until("samples_total", intervals)("samples_total") == intervals
        daemon.stop()
    assert read_scores(tmp_path / "scores.csv")["last_value"].count() == 3
