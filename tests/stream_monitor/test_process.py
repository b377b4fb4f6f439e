"""What the operating system and other programs can do to the process."""

import os
import re
import resource
import signal
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from harness.product import COMMAND, Running, read_scores, wait_for


@pytest.fixture
def broken_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize("command", [["describe"], ["run", "--river=off", "--listen=off"]])
def test_the_report_is_written_although_nobody_reads_the_output(log, tmp_path, broken_pipe, command):
    report = tmp_path / "report.html"
    done = subprocess.run([*COMMAND, *command, log, "--report", report], stdout=broken_pipe, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (0, b"") and "</html>" in report.read_text()


def test_output_that_a_full_disk_refuses_is_an_error(log):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*COMMAND, "describe", log, "--json"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "error: cannot write to standard output: No space left on device\n")


@pytest.mark.parametrize("redirection", ["", "2>&-", ">&- 2>&- <&-", "2>/dev/full"])
def test_the_daemon_works_without_a_standard_error(log, feed, tmp_path, broken_pipe, redirection):
    command = [*COMMAND, "run", log, "--river=off", "--listen=127.0.0.1:0", "--scores", tmp_path / "scores.csv"]
    done = subprocess.run(["sh", "-c", f'"$@" {redirection}', "sh", *command], stderr=broken_pipe)
    assert (done.returncode, len(read_scores(tmp_path / "scores.csv"))) == (0, len(feed))


def test_more_ues_than_memory_allows_is_an_error(log):
    def allow_8_gb():
        resource.setrlimit(resource.RLIMIT_DATA, (8 << 30, 8 << 30))

    command = [*COMMAND, "run", log, "--listen=off", "--max-ues=50000000"]
    done = subprocess.run(command, preexec_fn=allow_8_gb, capture_output=True, text=True)
    assert done.returncode == 1
    assert re.fullmatch(r"error: no memory for a table of [\d,]+ MB: lower --max-ues\n", done.stderr)


def test_a_sighup_during_the_start_becomes_a_reload(model_file, tmp_path):
    with Running(tmp_path, "-", "--model", model_file, "--river=off", stdin=subprocess.PIPE) as daemon:
        wait_for(lambda: "numpy" in Path(f"/proc/{daemon.process.pid}/maps").read_text())
        daemon.process.send_signal(signal.SIGHUP)
        assert daemon.wait_until("model_reloads_total", result="success")("ready") == 1


def test_a_sighup_still_ends_the_other_commands():
    with subprocess.Popen([*COMMAND, "describe", "-"], stdin=subprocess.PIPE) as describing:
        wait_for(lambda: "numpy" in Path(f"/proc/{describing.pid}/maps").read_text())
        describing.send_signal(signal.SIGHUP)
        assert describing.wait(30) == -signal.SIGHUP


def test_idle_connections_use_up_neither_the_daemons_files_nor_its_port(tmp_path):
    def allow_few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))

    options = ["-", "--river=off", "--record", tmp_path / "recording", "--record-max-mb", 0.01]
    with Running(tmp_path, *options, stdin=subprocess.PIPE, preexec_fn=allow_few_files) as daemon, ExitStack() as idle:
        daemon.wait_until("ready")
        for _ in range(200):
            idle.enter_context(socket.create_connection(("127.0.0.1", daemon.port), timeout=5))
            assert psutil.Process(daemon.process.pid).num_fds() < 40
        assert daemon.get("/healthz") == (200, "ok\n")
        daemon.process.stdin.write(b"throughput_mbps\n" + b"5\n" * 100)  # The recorder must open new files.
        daemon.process.stdin.flush()
        daemon.wait_until("samples_total", 100)
        daemon.stop()
