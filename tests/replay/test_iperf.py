import json
import subprocess
import time
from pathlib import Path

import pytest

from harness.ports import free_port
from harness.product import Running, cli, read_scores, wait_for
from replay.logs import Logs
from tests.replay.lossy_path import lossy_path
from tests.support import program
from throughput_core.errors import UserError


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
        (["--udp"], "uplink", "UDP", 20),
        (["--bidir"], "downlink", "TCP", 20),
        (["--parallel", "3"], "uplink", "TCP", 60),
    ],
)
def test_a_real_test_is_read_with_its_direction(client, tmp_path, options, direction, protocol, mbps):
    subprocess.run([*client, *options, "--json", "--logfile", tmp_path / "test.json"], check=True)
    samples = Logs([tmp_path / "test.json"]).read_all().to_pandas()
    assert (len(samples), set(samples["direction"]), set(samples["protocol"])) == (4, {direction}, {protocol})
    assert samples["throughput_mbps"].mean() == pytest.approx(mbps, rel=0.3)


def through_80_percent_loss(folder, client_options, server_options):
    """The client's and the server's log of a UDP test that offers 10 Mbit/s in each stream."""
    port, logs = free_port(), (folder / "client.json", folder / "server.json")
    serve = [program("iperf3"), "--server", "--one-off", "--bind", "127.0.0.1", "--port", str(port), "--interval=0.5"]
    with subprocess.Popen([*serve, *server_options, "--logfile", logs[1]]) as server, lossy_path(port) as front:
        wait_for(lambda: f"0100007F:{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text())
        test = ["--udp", "--bitrate=10M", "--length=1200", "--time=1", "--json", "--logfile", logs[0]]
        subprocess.run(["iperf3", "--client", "127.0.0.1", "--port", str(front), *test, *client_options], check=True)
        server.wait(10)
    return logs


def mean_mbps(path):
    return Logs([path]).read_all().to_pandas()["throughput_mbps"].mean()


@pytest.mark.parametrize(
    ("server_options", "streams"), [(["--json"], 1), ([], 1), (["--format=K"], 2)], ids=["json", "text", "bytes"]
)
def test_a_lossy_udp_test_gives_what_arrived(tmp_path, server_options, streams):
    log, _ = through_80_percent_loss(tmp_path, ["--get-server-output", f"--parallel={streams}"], server_options)
    assert mean_mbps(log) == pytest.approx(2 * streams, rel=0.25)


@pytest.mark.parametrize("option", ["--omit=0", "--reverse", "--bidir"])
def test_a_lossy_senders_log_is_refused_and_names_the_log_that_works(tmp_path, option):
    client, server = through_80_percent_loss(tmp_path, [option], ["--json"])
    sender, receiver = (client, server) if option == "--omit=0" else (server, client)
    with pytest.raises(UserError, match=f"rate that it offers.*read the {receiver.stem}'s log"):
        mean_mbps(sender)
    assert mean_mbps(receiver) == pytest.approx(2, rel=0.25)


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
