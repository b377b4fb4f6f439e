import csv
import gzip
import io
import json
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.product import cli
from replay.formats import blocks
from replay.logs import Logs
from replay.parsing.options import ReadOptions
from tests.support import real_logs
from throughput_core.errors import UserError

FORMATS = Path(__file__).with_name("formats")
HEADER = "ue_id,time,throughput_mbps,rsrp_dbm\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.csv", **reading):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        logs = Logs([tmp_path / name], ReadOptions.of(reading))
        return logs.read_all().to_pandas(), logs.tally

    return read


@pytest.mark.parametrize(("name", "expected"), json.loads((FORMATS / "expected.json").read_text()).items())
def test_each_quirky_export_gives_its_expected_figures(name, expected):
    done = cli("describe", FORMATS / name, "--json", *expected["options"])
    summary = json.loads(done.stdout)
    counts = expected.keys() & {"samples", "ues", "rejected", "span_s", "cadence_s", "with_history"}
    assert {key: summary[key] for key in counts} == {key: expected[key] for key in counts}
    assert summary["throughput_mbps"]["mean"] == pytest.approx(expected["mean_mbps"])
    assert "001010000000001" not in done.stdout + done.stderr


def test_gnettrack_readings_get_their_units_and_gaps():
    samples = Logs([FORMATS / "gnettrack-raw.txt"]).read_all().to_pandas()
    assert samples["cell_id"].unique().tolist() == ["5001-7", "5001-8"]
    np.testing.assert_allclose(samples["speed_mps"][:3], [10, 10, np.nan])
    assert samples["rsrp_dbm"].isna().tolist() == [False] * 8 + [True] + [False] * 5


def test_every_public_log_reads_or_says_what_to_add():
    logs = Logs([real_logs(name) for name in ("5gophers", "iperf3", "lumos5g", "ucc-5g")])
    logs.read_all()
    refused = {Path(name).name: why for name, why in logs.tally.skipped_files.items() if why != "not a log"}
    assert (len(logs.tally.logs), list(refused)) == (30, ["driving-three-carriers.csv"])
    assert "TMobile_throughput_mbps" in refused["driving-three-carriers.csv"]
    assert "column={'throughput': 'Sprint" in refused["driving-three-carriers.csv"]


TIME_SPELLINGS = [
    lambda t: f"{t.timestamp():.0f}",
    lambda t: f"{t.timestamp() * 1000:.0f}",
    lambda t: t.isoformat(),
    *(
        lambda t, spelling=spelling: t.strftime(spelling)
        for spelling in (
            "%Y-%m-%d %H:%M:%S",
            "%Y.%m.%d_%H.%M.%S",
            "%d.%m.%Y %H:%M:%S",
            "%m/%d/%y %I:%M:%S %p",
            "%d %b %Y %H:%M:%S",
            "%Y%m%d%H%M%S",
        )
    ),
]


@settings(max_examples=150)
@given(
    separator=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    case=st.sampled_from([str, str.upper, str.lower, lambda text: f" {text} "]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    prefix=st.sampled_from(["", "\ufeff", "Throughput report, March\n\n", "sep=;\n"]),
    spell=st.sampled_from(TIME_SPELLINGS),
    blank_at=st.integers(0, 40),
    pack=st.sampled_from([bytes, gzip.compress]),
    block_bytes=st.sampled_from([700, 4 << 20]),
)
def test_a_resaved_log_reads_like_the_clean_one(
    tmp_path_factory, separator, decimal, line_end, case, quoting, prefix, spell, blank_at, pack, block_bytes
):
    times, rates = 1_710_408_600 + np.arange(30), np.arange(30) * 41.25
    rows = [["UE_id", "Time", "Radio_type", "Throughput (Mbit/s)", "RSRP"]]
    for k, (time, rate) in enumerate(zip(times, rates, strict=True)):
        numbers = [str(value).replace(".", decimal) for value in (rate, -90.5)]
        rows.append(["007", spell(datetime.fromtimestamp(time, UTC)), "Lte", numbers[0], numbers[1] if k % 3 else "-"])
    rows.insert(blank_at, [""] * (blank_at % 2 * 5))
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n").writerows(
        map(case, row) for row in rows
    )
    path = tmp_path_factory.getbasetemp() / "resaved"
    path.write_bytes(pack((prefix + text.getvalue()).replace("\n", line_end).encode()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "_FIRST_BYTES", block_bytes)
        patch.setattr(blocks, "MAX_LINE_BYTES", block_bytes)
        samples = Logs([path]).read_all().to_pydict()
    assert (samples["time"], samples["throughput_mbps"]) == (times.tolist(), rates.tolist())
    assert (set(samples["ue_id"]), set(samples["radio_type"])) == ({"007"}, {"4G"})
    np.testing.assert_array_equal(samples["rsrp_dbm"], [np.nan, -90.5, -90.5] * 10)


@pytest.mark.parametrize("container", ["parquet", "xlsx", "jsonl", "json"])
def test_other_containers_read_like_csv(tmp_path, container):
    table = pd.read_csv(FORMATS / "lumos5g-layout.csv")
    path = tmp_path / f"lumos5g-layout.{container}"
    {
        "parquet": lambda: table.to_parquet(path),
        "xlsx": lambda: table.to_excel(path, index=False, startrow=2),
        "json": lambda: table.to_json(path, orient="records", indent=2),
        "jsonl": lambda: table.to_json(path, orient="records", lines=True),
    }[container]()
    pd.testing.assert_frame_equal(
        *(Logs([each]).read_all().to_pandas() for each in (path, FORMATS / "lumos5g-layout.csv"))
    )


def test_impossible_rows_are_rejected_by_reason_and_line_and_zero_is_kept(read):
    rows = [
        "a,1,0,",
        "a,2,-1,",
        "a,3,inf,",
        "a,4,20001,",
        "a,5,,",
        "a,6,fast,",
        "a,x,1,",
        ",8,1,",
        "a,9,1,-80,7",
        "a,10,2,5",
    ]
    samples, tally = read(HEADER + "\n".join(rows) + "\n")
    assert samples["throughput_mbps"].tolist() == [0, 2]
    assert +tally.rejected == dict.fromkeys(
        ["negative", "not_finite", "above_ceiling", "not_a_number", "bad_time", "no_ue_id", "malformed"], 1
    )
    assert tally.examples[0].endswith("log.csv, line 3: negative")
    assert (tally.not_samples, tally.impossible_readings) == ({"no_throughput": 1}, {"rsrp_dbm": 1})
    assert len(read(HEADER + "a,4,20001,\n", ceiling=30_000)[0]) == 1


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_cut_anywhere_never_gives_a_smaller_number(read, pack):
    whole = pack(("time,throughput_mbps,sinr_db\n" + "".join(f"{k},123.25,17\n" for k in range(300))).encode())
    for end in range(len(whole) - 30, len(whole)):
        samples, _ = read(whole[:end])
        assert (set(samples["throughput_mbps"]), set(samples["sinr_db"].dropna())) == ({123.25}, {17})
        assert len(samples) > 250


@pytest.mark.parametrize(("last", "count"), [("12.50", 5), ("12.5", 4), ("12", 4)])
def test_a_last_line_without_an_end_is_kept_if_it_has_all_its_decimals(read, last, count):
    assert len(read("time,throughput_mbps\n" + "1,10.25\n" * 4 + f"2,{last}")[0]) == count


def test_spreadsheet_spellings_of_numbers_are_read(read):
    samples, _ = read("throughput_mbps;rsrp\n1.234,5;(90)\n\uff11\uff12;90,5-\n1 000;\u221280\n")
    assert samples[["throughput_mbps", "rsrp_dbm"]].to_numpy().tolist() == [[1234.5, -90], [12, -90.5], [1000, -80]]


def test_a_stray_quote_or_an_endless_line_costs_only_its_line(read):
    good = "".join(f"a,{k},5,-80\n" for k in range(3))
    samples, tally = read(HEADER + good + 'a,"3,5,-80\n' + good + "x" * (9 << 20) + "\n" + good)
    assert (len(samples), +tally.rejected) == (9, {"malformed": 1, "oversize": 1})


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        ("time,throughput_mbps\n01/02/2024 10:00:00,5\n", "day and month could be swapped: add time_format='%d/%m/%Y"),
        ("time;throughput_mbps\n1;1,234\n2;17\n", "add decimal="),
        ("time,dl_brate\n1,5\n", "gives no unit"),
        ("time,Throughput (MB/s)\n1,5\n", "gives no unit"),
        ("time,speed,note\n1,5,x\n", "column={'throughput': 'NAME'}"),
        ("throughput_mbps,throughput_mbps\n1,5\n", "columns 1 and 2 are both called"),
        (HEADER.encode("utf-16"), "not UTF-8"),
        ("", "empty"),
        (HEADER, "no samples"),
        ("throughput_mbps" + ",x" * 2000 + "\n", "the limit is 2,000"),
        ("x" * (5 << 20), "longer than the limit"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else None,
)
def test_what_is_ambiguous_or_beyond_a_limit_gets_a_message(read, content, advice):
    with pytest.raises(UserError, match=advice) as refusal:
        read(content)
    assert "log.csv" in str(refusal.value)


def test_options_settle_what_is_ambiguous(read):
    samples, _ = read(
        "time;rate\n01/02/1970 00:00;1,234\n",
        column=["throughput=rate"],
        unit="gbps",
        decimal=",",
        time_format="%d/%m/%Y %H:%M",
    )
    assert samples.loc[0, ["time", "throughput_mbps"]].tolist() == [31 * 86_400, 1234]


def test_a_date_column_completes_a_time_of_day(read):
    assert read("Date,Time,throughput_mbps\n1970-01-02,00:00:05,1\n")[0]["time"].tolist() == [86_405]


@pytest.mark.parametrize(
    ("name", "times"),
    [("Time", "23:59:59 00:00:00 00:00:01"), ("Time", "59:59.0 00:00.0 00:01.0"), ("Time (ms)", "0 1000 2000")],
)
def test_times_without_a_date_run_on(read, name, times):
    samples, _ = read(f"{name},throughput_mbps\n" + "".join(f"{time},1\n" for time in times.split()))
    assert samples["time"].diff().tolist()[1:] == [1, 1] and samples["time"].max() < 1e5


def test_a_unit_meant_for_another_log_leaves_a_known_layout_alone():
    assert (
        Logs([FORMATS / "gnettrack-raw.txt"], ReadOptions(unit="bps")).read_all()["throughput_mbps"][0].as_py()
        == 34.939
    )


def test_ids_stay_text_and_subscribers_are_read_only_if_mapped(read):
    content = "IMSI,cell_id,throughput_mbps\n001010000000001,12.0,1\n001010000000001,12,1\n001010000000002,007,1\n"
    samples, _ = read(content)
    assert (samples["cell_id"].tolist(), set(samples["ue_id"])) == (["12", "12", "007"], {"log"})
    assert read(content, column=["ue_id=imsi"])[0]["ue_id"][2] == "001010000000002"


def test_readings_on_rows_of_their_own_go_to_their_ues_next_sample_while_fresh(read, monkeypatch):
    rows = "a,0,,-70\nb,0,,-99\na,1,5,\na,2,5,\nb,1,5,-60\na,3,,-71\na,60,5,\n"
    for block_bytes in (46, 1000):
        monkeypatch.setattr(blocks, "_FIRST_BYTES", block_bytes)
        np.testing.assert_array_equal(read(HEADER + rows)[0]["rsrp_dbm"], [-70, np.nan, -60, np.nan])


def test_a_folder_names_what_it_skips_and_keeps_runs_of_different_files_apart(tmp_path):
    for name in ("a/run.csv", "b/run.csv", "run_events.txt", "README.md"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("run_num,seq_num,throughput_mbps\n1,1,5\n")
    logs = Logs([tmp_path])
    assert logs.read_all()["ue_id"].to_pylist() == ["run#1", "run~2#1"]
    assert sorted(Path(name).name for name in logs.tally.skipped_files) == ["README.md", "run_events.txt"]


@pytest.mark.parametrize("quote", ["", '"'])
@pytest.mark.parametrize(("length", "count"), [(1_500_000, 3), (4 << 20, 3), ((4 << 20) + 1, 2)])
def test_a_line_is_read_up_to_its_limit(read, length, count, quote):
    long = f"2,5,{quote}".ljust(length - len(quote), "x") + quote
    samples, tally = read(f"time,throughput_mbps,note\n1,5,x\n{long}\n3,5,x\n")
    assert (len(samples), tally.rejected["oversize"]) == (count, 3 - count)


@pytest.mark.parametrize("name", ["log.csv", "log.xlsx"])
def test_a_hundred_rows_may_stand_above_the_header(tmp_path, name):
    def read(titles):
        table = pd.DataFrame([["title", ""]] * titles + [["time", "throughput_mbps"], [1, 5]])
        (table.to_csv if name.endswith("csv") else table.to_excel)(tmp_path / name, index=False, header=False)
        return Logs([tmp_path / name]).read_all()

    assert read(100)["throughput_mbps"].to_pylist() == [5]
    with pytest.raises(UserError, match="no column looks like throughput"):
        read(101)


def timed(times, name="time"):
    return f"{name},throughput_mbps\n" + "".join(f"{time},1\n" for time in times)


@pytest.mark.parametrize("decimals", [5, 10])
@pytest.mark.parametrize("step_s", [1, 60, 120, 121, 900, 3600, 4500, 5400, 7200, 7260])
def test_spreadsheet_day_numbers_are_dates_at_any_cadence(read, step_s, decimals):
    seconds = 1_710_408_600 + step_s * np.arange(40)
    days = np.round(25_569 + seconds / 86_400, decimals)
    if (step_s, decimals) == (121, 5):
        with pytest.raises(UserError, match="add time_format='days' or time_format='s'"):
            read(timed(days))
    else:
        np.testing.assert_allclose(read(timed(days))[0]["time"], seconds, rtol=0, atol=0.5)
    np.testing.assert_allclose(read(timed(days), time_format="days")[0]["time"], seconds, rtol=0, atol=0.5)


@pytest.mark.parametrize("step_s", [0.01, 0.1, 0.25, 1, 1.000731])
def test_seconds_since_midnight_stay_seconds(read, step_s):
    seconds = np.round(45_365 + step_s * np.arange(40), 6)
    assert read(timed(seconds))[0]["time"].tolist() == seconds.tolist()


@pytest.mark.parametrize("name", ["time_of_day", "TimeOfDay", "update_time"])
def test_a_name_that_merely_holds_date_or_day_proves_nothing(read, name):
    samples, _ = read(timed([43_200, 43_201], name), column=[f"time={name}"])
    assert samples["time"].tolist() == [43_200, 43_201]


def test_day_numbers_in_a_date_column_are_dates_also_beside_a_time_column(read):
    assert read(timed([45_365, 45_366], "Date"))[0]["time"].tolist() == [1_710_374_400, 1_710_460_800]
    split = "Date,Time,throughput_mbps\n45365,0.3958333333,1\n45365,0.40625,1\n"
    assert read(split)[0]["time"].tolist() == [1_710_408_600, 1_710_409_500]


@pytest.mark.parametrize(("unit", "step"), [("s", 2), ("ms", 2000), ("us", 2 * 10**6), ("ns", 2 * 10**9)])
def test_a_count_since_any_start_is_read_in_the_unit_given(read, unit, step):
    assert read(timed([0, step]), time_format=unit)[0]["time"].tolist() == [0, 2]
