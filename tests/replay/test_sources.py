"""What base stations, counters and probes write is read rightly, or refused with an option that works."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stream_monitor as sm
from harness.fleets import START
from harness.product import cli
from replay.logs import Logs
from tests.support import real_logs

FORMATS = Path(__file__).with_name("formats")


def in_turns(offset_s=0.0, levels=(1, 5, 12), rounds=40):
    second, ue = (each.ravel() for each in np.meshgrid(np.arange(rounds), np.arange(len(levels)), indexing="ij"))
    rates = np.array(levels)[ue] * np.random.default_rng(0).uniform(0.9, 1.1, len(ue))
    return pd.DataFrame({"time": START + second + offset_s * ue, "throughput_mbps": rates}), ue


@pytest.mark.parametrize(("name", "offset_s"), [("modem", 0), ("modem", 0.3), ("IMSI", 0.001), ("colour", 0)])
def test_rows_in_turns_are_refused_until_their_column_is_named(name, offset_s):
    table, table[name] = in_turns(offset_s)
    with pytest.raises(sm.UserError, match=f"column={{'ue_id': '{name}'}}"):
        sm.read(table)
    assert sm.read(table, column={"ue_id": name})["ue_id"].nunique() == 3


@pytest.mark.parametrize("order", [["time"], ["Cell Name", "time"]])
def test_cells_without_ues_are_each_a_series(order):
    table, table["Cell Name"] = in_turns(levels=(5, 5, 5))
    assert sm.read(table.sort_values(order, kind="stable"))["ue_id"].unique().tolist() == ["0", "1", "2"]


@pytest.mark.parametrize("rows_a_second", [1.2, 4])
def test_a_drive_that_repeats_seconds_and_changes_cells_is_one_series(rows_a_second):
    rows, random = np.arange(400), np.random.default_rng(0)
    table = pd.DataFrame({"time": START + rows // rows_a_second, "throughput_mbps": random.gamma(9, 5, 400)})
    assert sm.read(table.assign(cell_id=rows // 7 % 3, site=rows // 21, device="a"))["ue_id"].nunique() == 1


def test_an_rnti_is_a_ue_only_within_its_log():
    table, table["RNTI"] = in_turns()
    assert sm.read([table, table])["ue_id"].nunique() == 6


def test_an_unknown_time_column_is_used_or_asked_for(caplog):
    table = pd.DataFrame({"throughput_mbps": np.ones(20), "rtt_time": 5, "SampleTime": START + 7.0 * np.arange(20)})
    assert sm.read(table)["time"].tolist() == table["SampleTime"].tolist()
    with pytest.raises(sm.UserError, match="SampleTime, upstream_stamp"):
        sm.read(table.assign(upstream_stamp=1))
    assert sm.read(table.assign(SampleTime=[3, 9] * 10))["time"].tolist() == list(range(20))
    assert "holds no times" in caplog.text


@pytest.mark.parametrize("step", [100, 250, 1000, 3000])
def test_a_count_that_could_be_milliseconds_is_asked_about(step):
    table = pd.DataFrame({"time": step * np.arange(9), "throughput_mbps": 1.0})
    with pytest.raises(sm.UserError, match="time_format='ms'"):
        sm.read(table)
    assert sm.read(table, time_format="ms")["time"][1] == step / 1000


def test_a_row_of_an_unknown_unit_or_duration_costs_only_itself():
    table = pd.DataFrame({"dl": 1000, "unit": ["kB/s", "furlongs", "kB", "kB"], "ms": [1, 1, 500, 0]})
    read = sm.read(table, column={"throughput": "dl", "duration_ms": "ms"})
    assert (read["throughput_mbps"].tolist(), read.attrs["rejected"]) == ([8, 16], {"no_unit": 2})
    with pytest.raises(sm.UserError, match="unit='MB/15m'"):
        sm.read(table[["dl"]], column={"throughput": "dl"}, unit="MB")


def test_readings_are_known_by_their_usual_names_and_gaps():
    serving = sm.read(FORMATS / "serving-cell-names.csv")
    assert serving.loc[0, ["rsrp_dbm", "rsrq_db", "rssi_dbm", "sinr_db"]].tolist() == [-90, -12.5, -63, 6.5]
    assert serving["cell_id"].nunique() == sm.read(FORMATS / "gnettrack-datatest.txt")["cell_id"].nunique() == 2
    assert sm.read(FORMATS / "zero-for-no-5g.csv")["nr_rsrq_db"].isna().sum() == 8
    assert sm.read(FORMATS / "colosseum.csv")["cqi"][0] == 11
    assert "distance_m" not in sm.read(FORMATS / "two-time-columns.csv", column={"throughput": "download"}, unit="mbps")


def test_gnettracks_placeholders_are_no_values():
    columns = {"DL_bitrate": [5, 900, 900], "State": list("DDI"), "Node": [0, 0, 7], "CellID": [-1, 0, 1]}
    table = pd.DataFrame({"Timestamp": range(3), "Level": [-24, -90, -200], "Location": "G", **columns})
    read = sm.read(table)
    assert read["active"].tolist() == [False, True, False] and "location" not in read
    assert (read["cell_id"].dropna().tolist(), read["rsrp_dbm"].dropna().tolist()) == (["7-1"], [-90])
    assert sm.read(table.drop(columns="Node"))["cell_id"][2] == "1"


@pytest.mark.parametrize("name", ["unit-per-row-no-header.csv", "trace-no-header.log", "bytes-per-interval.log"])
def test_a_missing_header_is_named(name):
    assert "--no-header" in cli("describe", FORMATS / name, fails=True).stderr


def test_spaces_may_part_a_header_too(tmp_path):
    (tmp_path / "log").write_text("  time   throughput_mbps\n  1      2.5 \n  2 \t  3.5\n")
    assert sm.read(tmp_path / "log")["throughput_mbps"].tolist() == [2.5, 3.5]


def test_a_zip_reads_like_a_folder(tmp_path):
    with zipfile.ZipFile(tmp_path / "logs.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("iperf3-text.txt", "telegraf.jsonl", "colosseum.csv"):
            archive.write(FORMATS / name, f"day/{name}")
        archive.writestr("README.md", "throughput")
    assert len(sm.read(tmp_path / "logs.zip")) == 12 + 20 + 12


@pytest.mark.parametrize("shuffle", [lambda rows: rows[::-1], lambda rows: rows.sample(frac=1, random_state=0)])
def test_training_does_not_depend_on_the_order_of_rows(feed, shuffle):
    table = feed.to_pandas().query("ue_id == ue_id[0]")
    assert (
        sm.train(shuffle(table), trials=1, horizons=[]).info.held_out
        == sm.train(table, trials=1, horizons=[]).info.held_out
    )


def test_runs_whose_clocks_start_again_are_not_sorted_together():
    table = pd.DataFrame({"time": np.r_[0:30, 0:30], "throughput_mbps": np.arange(60.0)})
    assert Logs([table]).read_sorted()["throughput_mbps"].to_pylist() == list(range(60))


@pytest.mark.parametrize("lines", [5, 20_000])  # Read line by line, and in blocks.
def test_each_element_of_a_list_is_a_row(tmp_path, lines):
    def line(n):
        ues = [{"rnti": k, "dl": {"rate_kbps": 1000 * k + n % 7}} for k in range(n % 3)]
        return {"time": START + n, "neighbours": [{"rsrp": -70}], "cell": {"rsrp": -90} if n % 2 else None, "ues": ues}

    (tmp_path / "log.jsonl").write_text("".join(json.dumps(line(n)) + "\n" for n in range(lines)))
    read = sm.read(tmp_path / "log.jsonl").fillna(0)
    expected = [[START + n, (1000 * k + n % 7) / 1000, -90 * (n % 2)] for n in range(lines) for k in range(n % 3)]
    assert read[["time", "throughput_mbps", "rsrp_dbm"]].to_numpy().tolist() == expected


@pytest.mark.parametrize(
    ("name", "first_mbps"),
    [("srsue-1s.csv", 0.009), ("srsran-gnb.jsonl", 0.1), ("colosseum.csv", 0.05), ("gnettrack-datatest.txt", 3)],
)
def test_the_uplink_of_a_known_layout(name, first_mbps):
    read = sm.read(FORMATS / name, direction="uplink")
    assert read["throughput_mbps"][0] == first_mbps and set(read["direction"]) == {"uplink"}


def test_a_model_knows_its_direction(feed):
    table = feed.to_pandas().rename(columns={"throughput_mbps": "dl_mbps"}).eval("ul_mbps = dl_mbps / 8")
    model = sm.train(table, direction="uplink", trials=1, horizons=[])
    assert sm.score(model, table, river="off")["throughput_mbps"].tolist() == table["ul_mbps"].tolist()
    with pytest.raises(sm.UserError, match="the model is for the uplink"):
        sm.score(model, table, direction="downlink")
    with pytest.raises(sm.UserError, match="no column looks like uplink"):
        sm.read(FORMATS / "lumos5g-layout.csv", direction="uplink")


def test_resource_blocks_are_an_input_by_their_previous_value(caplog):
    blocks = np.random.default_rng(0).integers(1, 100, 3000).astype(float)
    table = pd.DataFrame({"dl_prb": blocks, "throughput_mbps": np.roll(blocks, 1)})
    model = sm.train(table, input="dl_prb", trials=1, horizons=[])
    assert model.info.held_out["boosted"].mae < model.info.held_out["last_value"].mae / 3
    assert "only its previous value" in caplog.text
    changed = table.assign(dl_prb=np.r_[blocks[:50], 1000 + blocks[50:]])
    first, second = (sm.score(model, each[:52], river="off")["adaptive"] for each in (table, changed))
    assert first[:51].equals(second[:51]) and first[51] != second[51]
    online, singly = sm.OnlineRegressor(model), []
    for blocks_now, mbps in table[:52].to_numpy():
        singly.append(online.predict_one({"dl_prb": blocks_now}))
        online.learn_one({"dl_prb": blocks_now}, mbps)
    np.testing.assert_allclose(singly, first, rtol=1e-5)


def test_an_imsi_in_a_files_name_reaches_no_output(tmp_path):
    shutil.copy(FORMATS / "colosseum.csv", tmp_path / "1010123456002_metrics.csv")
    done = cli("describe", tmp_path, "--json")
    assert "1010123456002" not in done.stdout + done.stderr + sm.read(tmp_path).to_csv()


def test_the_public_counters_and_base_station_logs_read():
    assert sm.read(real_logs("base-station/test"))["cqi"].notna().all()
    counters = sm.read(real_logs("cell-counters/test"), column={"throughput": "down"}, unit="bit/2m")
    assert counters["ue_id"].nunique() == 2 and counters["throughput_mbps"][0] == pytest.approx(135.855192 / 120)


def test_a_log_can_be_said_to_be_of_one_ue():
    table, table["handset"] = in_turns(0.3)
    assert sm.read(table, column={"ue_id": "-"})["ue_id"].nunique() == 1


def test_directions_and_a_cells_readings_are_no_ues():
    table, ue = in_turns(levels=(100, 5))
    assert sm.read(table.assign(direction=np.array(["DL", "UL"])[ue], note="x"))["ue_id"].nunique() == 1
    assert sm.read(table.assign(throughput_mbps=5, cell_rsrp=-90 - ue))["ue_id"].nunique() == 1


@pytest.mark.parametrize("cell", ["pci", "cell_id"])
def test_each_cell_has_rntis_of_its_own(cell):
    table, table[cell] = in_turns()
    assert sm.read(table.assign(rnti=70))["ue_id"].nunique() == 3


@pytest.mark.parametrize(
    "columns",
    [
        {"time_msec": [0, 2000, 4000]},
        {"elapsedUs": [0, 2e6, 4e6]},
        {"period": ["2026-01-01 00:00:00", "2026-01-01 00:00:02", "2026-01-01 00:00:04"]},
        {"Date": "2026-01-01", "Local Time": ["10:00:00", "10:00:02", "10:00:04"]},
    ],
)
def test_times_under_other_names(columns):
    assert np.diff(sm.read(pd.DataFrame({"throughput_mbps": [1, 2, 3]} | columns))["time"]).tolist() == [2, 2]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('{"uplink": {"throughput_mbps": 1}, "downlink": {"goodput_mbps": 4}}\n', {}),
        ('{"throughput_mbps": 4, "radio": {"rsrp": -90}}\n{"throughput_mbps": 4, "radio": "n/a"}\n', {}),
        ("throughput_mbps,ulThroughputMbps\n1,4\n", {"direction": "uplink"}),
        (
            "bytes,duration_s\n1000000,2\n",
            {"column": {"throughput": "bytes", "duration_ms": "duration_s"}, "unit": "B"},
        ),
        ("bitrate,rate_unit\n4000,kbps\n", {}),
        ("# time throughput_mbps\n2026-01-01 10:00:00 4\n", {}),
        ("x: Connecting to host a, port 5201\nx: [  5]   0.00-1.00   sec  488 KBytes  4.00 Mbits/sec\n", {}),
    ],
)
def test_every_row_is_read_as_4_mbps(tmp_path, text, options):
    (tmp_path / "log").write_text(text)
    read = sm.read(tmp_path / "log", **options)
    assert set(read["throughput_mbps"]) == {4} and not read.attrs["rejected"]


def test_hourly_counters_with_a_date_and_an_hour():
    table = pd.DataFrame({"Date": ["2026-01-01"] * 2 + ["2026-01-02"], "Hour": [9, 23, 0], "throughput_mbps": 1})
    assert (sm.read(table)["time"] - START).tolist() == [9 * 3600, 23 * 3600, 24 * 3600]


@pytest.mark.parametrize("change", [("\n", "\r"), ("\n", "\r\n"), ("Reverse mode", "Reverse\u00a0mode")])
def test_pasted_iperf3_text_reads_the_same(tmp_path, change):
    (tmp_path / "iperf3-text.txt").write_bytes((FORMATS / "iperf3-text.txt").read_text().replace(*change).encode())
    assert sm.read(tmp_path).equals(sm.read(FORMATS / "iperf3-text.txt"))


def test_a_file_of_spaces_is_refused_by_name(tmp_path):
    (tmp_path / "blank.csv").write_text("   \n \n")
    with pytest.raises(sm.UserError, match=r"blank\.csv"):
        sm.read(tmp_path / "blank.csv")
