import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pyarrow as pa
import pytest

from harness.product import COMMAND, cli
from replay.logs import Logs
from tests.support import write_log
from throughput_core.samples import concatenate, numbers, with_column


def test_flags_beat_the_environment_which_beats_the_file(tmp_path):
    (tmp_path / "log.csv").write_text("rate\n1000\n")
    (tmp_path / "settings.toml").write_text('unit = "bps"\njson = true\nmax_ues = 5\n[column]\nthroughput = "rate"\n')

    def mean(*flags, **env):
        done = cli("describe", tmp_path / "log.csv", "--config", tmp_path / "settings.toml", *flags, env=env)
        return json.loads(done.stdout)["throughput_mbps"]["mean"]

    assert [mean(), mean(STREAM_MONITOR_UNIT="kbps"), mean("--unit", "mbps", STREAM_MONITOR_UNIT="kbps")] == [
        0.001,
        1,
        1000,
    ]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ("toppic = 1", "unknown setting 'toppic'; did you mean 'topic'?"),
        ("sasl-password = 'hunter2'", "unknown setting"),
        ("speed = [1]", "takes a single value"),
        ("speed = 0", "above 0"),
        ("window = 'soon'", "--window takes"),
        ("listen = 'nowhere'", "--listen takes"),
        ("model = 'absent.model'", "cannot read the model"),
        ("unit = 'knots'", "such as bps"),
        ("model = 'a'\nreport = 'a'", "--model and --report name the same file"),
        ("scores = 'a.xlsx'", ".csv or .jsonl"),
        ("=", "line 1"),
    ],
)
def test_a_bad_setting_is_named(log, tmp_path, settings, complaint):
    (tmp_path / "settings.toml").write_text(settings)
    errors = cli("run", log, "--config", tmp_path / "settings.toml", fails=True).stderr
    assert complaint in errors and "hunter2" not in errors


@pytest.mark.parametrize("header", ["PKT_LOSS", '"last_value"', "\nnote", "<!doctype"])
@pytest.mark.parametrize("command", [["run", "--scores"], ["describe", "--report"], ["train", "--out"]])
def test_a_log_is_never_overwritten_by_an_output(tmp_path, header, command):
    (log := tmp_path / "log.csv").write_text(content := f"{header},throughput_mbps\n0,5\n")
    assert "would be overwritten" in cli(*command, log, tmp_path, fails=True).stderr
    assert log.read_text() == content


def test_nor_is_it_under_another_name_or_by_the_recorder(log, tmp_path):
    before, quietly = log.read_bytes(), ["--river", "off", "--listen", "off"]
    (tmp_path / "link.csv").hardlink_to(log)
    cli("run", log, "--record", tmp_path / "recorded", *quietly)
    with log.open() as piped:
        for arguments in (
            [log, "--scores", log],
            [log, "--scores", tmp_path / "link.csv"],
            ["-", "--scores", log],
            [tmp_path / "recorded", "--record", tmp_path / "recorded"],
        ):
            assert "would be overwritten" in cli("run", *arguments, *quietly, stdin=piped, fails=True).stderr
    assert log.read_bytes() == before


@pytest.mark.parametrize("name", ["scores.csv", "scores.jsonl"])
def test_earlier_scores_are_replaced_by_new_ones_but_not_by_none(log, tmp_path, name):
    options = ["--scores", tmp_path / name, "--river", "off", "--listen", "off"]
    for _ in range(2):
        assert "2,000 samples" in cli("run", tmp_path, *options).stdout
    scores = (tmp_path / name).read_bytes()
    log.write_text("time,throughput_mbps\n")
    assert "no samples" in cli("run", log, *options, fails=True).stderr
    assert (tmp_path / name).read_bytes() == scores


def test_a_replay_gives_the_same_scores_at_any_speed(log, model_file, tmp_path):
    for name, speed in (("fast.csv", []), ("paced.csv", ["--speed", 300])):
        cli("run", log, "--model", model_file, "--scores", tmp_path / name, "--listen", "off", *speed)
    assert (tmp_path / "fast.csv").read_bytes() == (tmp_path / "paced.csv").read_bytes()


def test_recordings_stay_under_their_cap_and_train_reads_them(log, feed, tmp_path):
    folder = tmp_path / "recordings"
    cli("run", log, "--record", folder, "--record-max-mb", 0.2, "--river", "off", "--listen", "off")
    assert 170_000 < sum(path.stat().st_size for path in folder.iterdir()) <= 200_000
    recorded = Logs([folder]).read_all().select(feed.schema.names)
    assert recorded.equals(feed[-len(recorded) :])
    cli("train", folder, "--out", tmp_path / "model", "--trials", 1, "--horizon", "off")


def on_a_terminal(*arguments):
    screen, terminal = pty.openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "80"}
    with subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=terminal, stderr=terminal, env=env):
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while data := os.read(screen, 4096):
                shown += data
    return re.sub(r"\x1b\[[\d;?]*\w", "", shown.decode())


def test_a_terminal_gets_a_live_table(log):
    shown = on_a_terminal("run", log, "--speed", 200, "--river", "off", "--listen", "off")
    assert "The last 1m" in shown and "The whole run" in shown


def test_no_name_or_number_is_broken_or_cut_at_80_columns(log, feed, model_file):
    write_log(log, with_column(feed, "throughput_mbps", 20 * numbers(feed, "throughput_mbps")))
    command = "run", log, "--model", model_file, "--listen", "off"
    narrow, wide = (text.rpartition("The whole run")[2] for text in (on_a_terminal(*command), cli(*command).stdout))
    rows = [
        line.split() for line in wide.splitlines() if line.startswith(("last_value", "boosted", "adaptive", "river"))
    ]
    assert len(rows) == 4 and all(row in [line.split() for line in narrow.splitlines()] for row in rows)


def test_help_imports_no_heavy_library():
    script = "import sys, stream_monitor.cli.app; print(*sys.modules)"
    assert not {"numpy", "pyarrow", "numba"} & set(
        subprocess.check_output([sys.executable, "-c", script], text=True).split()
    )


@pytest.mark.parametrize(("name", "shown"), [("a\x01b", r"a\x01b"), ('a"b', 'a"b'), ("a\udcffb", r"a\udcffb")])
def test_a_column_name_that_cannot_be_read_is_named(tmp_path, name, shown):
    log = tmp_path / "log.jsonl"
    log.write_text('{"ue_id": "a", "time": 1, "throughput_mbps": 1}\n')
    assert shown in cli("train", log, "--out", tmp_path / "model", "--input", name, fails=True).stderr
    assert shown in cli("describe", log, "--by", name, fails=True).stderr


def test_the_verdict_counts_the_samples_behind_its_figures(log, feed, tmp_path):
    strangers = with_column(feed, "ue_id", pa.array([str(max(row, 120)) for row in range(len(feed))]))
    verdict = cli("run", write_log(log, strangers), "--river", "off", "--listen", "off").stdout.splitlines()[-1]
    assert verdict.startswith("Over the 120 of 2,000 samples") and "Most did not" in verdict


@pytest.mark.parametrize(("rows_with_it", "is_lacking"), [(1560, False), (200, True)])
def test_an_input_is_lacking_at_the_end_only_if_the_whole_run_mostly_lacked_it(
    log, feed, model_file, rows_with_it, is_lacking
):
    write_log(log, concatenate([feed[:rows_with_it], feed[rows_with_it:].drop_columns("sinr_db")]))
    shown = " ".join(cli("run", log, "--model", model_file, "--river", "off", "--listen", "off").stdout.split())
    assert ("lacks inputs" in shown) == ("sinr_db (in 10% of the samples)" in shown) == is_lacking


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("run log.csv --scores-topic out", "--scores-topic would do nothing when logs are given"),
        ("run log.csv --kafka 127.0.0.1:1 --topic t --state s", "--kafka, --topic would do nothing"),
        ("run log.csv --state s", "--state would do nothing when logs are given, unless --retrain is"),
        ("run log.csv --record-max-mb 5", "--record-max-mb would do nothing without --record"),
        ("run log.csv --watch-cell a --listen off", "--watch-cell would do nothing"),
        ("run --kafka 127.0.0.1:1 --topic t --speed 2 --loop", "--speed, --loop would do nothing"),
        ("run --kafka 127.0.0.1:1 --topic t --checkpoint-every 5", "without --state"),
        ("run --kafka 127.0.0.1:1 --topic t --kafka-option linger.ms=1", "linger_ms, when only reading"),
        ("replay log.csv --kafka 127.0.0.1:1 --topic t --tls-key key.pem", "without --tls-cert"),
        ("replay log.csv --kafka 127.0.0.1:1 --topic t --kafka-option client.rack=a", "when only writing"),
        ("predict log.csv --model m --unit kbps", "--unit would do nothing"),
    ],
)
def test_an_option_that_would_do_nothing_is_an_error(log, arguments, complaint):
    assert complaint in cli(*arguments.split(), cwd=log.parent, fails=True).stderr


def test_a_settings_file_for_kafka_still_serves_a_replay_and_what_is_unused_is_named(log, tmp_path):
    (tmp_path / "settings.toml").write_text(
        'kafka = "127.0.0.1:1"\nscores-topic = "out"\nriver = "off"\nlisten = "off"'
    )
    assert "is then not used: kafka, scores-topic" in cli("run", log, "--config", tmp_path / "settings.toml").stderr


@pytest.mark.parametrize("max_ues", [4, 5])
def test_too_little_room_for_the_live_ues_is_named(feed, tmp_path, max_ues):
    log = write_log(tmp_path / "log.csv", feed.sort_by("time"))
    done = cli("run", log, "--max-ues", max_ues, "--river", "off", "--listen", "off")
    assert bool(re.search(rf"more than {max_ues} UEs are live.*raise --max-ues", done.stderr)) == (max_ues == 4)
