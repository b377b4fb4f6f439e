import json
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stream_monitor as sm
from batch_trainer.studies.diff.drives import Drives
from batch_trainer.studies.diff.matching import Matching
from harness.product import cli
from replay.logs import Logs
from tests.support import real_logs

BUSY_CELL = "10805003"
FIXED_KEYS = {"before_mbps", "after_mbps", "ratio", "ratio_low", "ratio_high", "verdict", "cause"}


@pytest.fixture(scope="module")
def drives():
    return sm.read([real_logs("ucc-5g/train"), real_logs("ucc-5g/test")])


def road(seed, runs=4, metres=(0, 4000), day_spread=0.05):
    """Simulated: a car at 10 m/s passes a cell each kilometre, and each cell is faster than the last."""
    random, at = np.random.default_rng(seed), np.arange(*metres, 10.0)
    sinr = 10 + 6 * np.sin(at / 90)
    return pd.concat(
        pd.DataFrame(
            {
                "ue_id": f"drive-{seed}-{run}",
                "time": 1.7e9 + 86_400 * (40 * seed + run) + np.arange(len(at)),
                "throughput_mbps": (1 + at // 1000)
                * 10 ** (1 + sinr / 20)
                * random.lognormal(random.normal(0, day_spread), 0.2, len(at)),
                "cell_id": [f"cell-{each:.0f}" for each in at // 1000],
                "radio_type": "5G",
                "rsrp_dbm": -90.0,
                "sinr_db": sinr,
                "latitude_deg": 50 + at / 111_320,
                "longitude_deg": 8.0,
            }
        )
        for run in range(runs)
    ).reset_index(drop=True)


def throttled(samples, cell, **readings):
    changed = samples.assign(throughput_mbps=0.4 * samples["throughput_mbps"], **readings)
    return samples.mask(samples["cell_id"] == cell, changed, axis=0)


def findings(table):
    return table[table["verdict"].isin(["worse", "better"])]


def test_random_halves_of_the_same_real_drives_give_few_findings(drives):
    random, verdicts = np.random.default_rng(1), []
    drives = drives.filter(regex="_id|time|mbps|active|_deg")  # Causes are not at issue, and take most of the time.
    for _ in range(12):
        is_before = drives["ue_id"].isin(random.permutation(drives["ue_id"].unique().tolist())[:8])
        result = sm.diff(drives[is_before], drives[~is_before])
        verdicts += [*result["cells"]["verdict"], *result["places"]["verdict"]]
    judged = [each for each in verdicts if each != "too_few"]
    assert len(judged) > 60 and judged.count("same") >= 0.95 * len(judged)


@pytest.mark.parametrize(
    ("readings", "cause"),
    [
        ({}, "capacity"),
        ({"rsrp_dbm": lambda rows: rows["rsrp_dbm"] - 15}, "coverage"),
        ({"sinr_db": lambda rows: rows["sinr_db"] - 8}, "interference"),
        ({"radio_type": "3G"}, "fallback"),
    ],
)
def test_a_throttled_cell_is_worse_by_its_cause_and_better_the_other_way_round(drives, readings, cause):
    later = throttled(drives, BUSY_CELL, **readings).assign(ue_id="later " + drives["ue_id"])
    there, back = (findings(sm.diff(*sides)["cells"]) for sides in ((drives, later), (later, drives)))
    assert there[["verdict", "cause"]].to_dict("index") == {BUSY_CELL: {"verdict": "worse", "cause": cause}}
    assert back[["verdict", "cause"]].to_dict("index") == {BUSY_CELL: {"verdict": "better", "cause": cause}}
    assert there["ratio"].item() == pytest.approx(0.4, abs=1e-4)
    assert there["ratio_high"].item() == pytest.approx(1 / back["ratio_low"].item())


@pytest.mark.parametrize("runs", [1, 2, 6])
def test_a_fault_is_found_in_its_cell_and_its_places_from_any_number_of_runs(runs):
    result = sm.diff(road(1, runs, (0, 9000)), throttled(road(2, runs, (0, 9000)), "cell-2"))
    assert list(findings(result["cells"]).index) == ["cell-2"]
    places = findings(result["places"])
    assert len(places) >= 3 and ((places["latitude_deg"] - 50) * 111_320).between(1875, 3125).all()


def test_what_the_readings_explain_is_told_from_what_they_do_not():
    before, after = road(1, 6).assign(cell_id="one"), road(2, 6).assign(cell_id="one")
    jammed = after.assign(sinr_db=after["sinr_db"].clip(upper=5))
    jammed["throughput_mbps"] *= 10 ** ((jammed["sinr_db"] - after["sinr_db"]) / 20)
    by_radio, by_load = (sm.diff(before, each)["overall"].iloc[0] for each in (jammed, throttled(after, "one")))
    assert (by_radio["cause"], by_load["cause"]) == ("interference", "capacity")
    assert by_radio["unexplained_ratio"] == pytest.approx(1, abs=0.15) and by_radio["explained_ratio"] < 0.6
    assert by_load["explained_ratio"] == pytest.approx(1, abs=0.02)
    blind = sm.diff(*(each.assign(sinr_db=10) for each in (before, jammed)))["overall"].iloc[0]
    assert blind["verdict"] == "worse" and np.isnan(blind["explained_ratio"])


def test_another_route_is_no_finding_and_the_overlap_is_stated():
    before, after = road(1, metres=(0, 4000)), road(2, metres=(2000, 10_000))
    assert after["throughput_mbps"].mean() > 2 * before["throughput_mbps"].mean()
    for left_out in ([], ["latitude_deg"]):
        result = sm.diff(before.drop(columns=left_out), after)
        overall = result["overall"].iloc[0]
        assert overall["verdict"] == "same" and findings(result["cells"]).empty
        assert [overall["before_overlap"], overall["after_overlap"]] == pytest.approx([0.5, 0.25], abs=0.06)
        assert result["cells"].loc["cell-9", "verdict"] == "too_few" and result["places"].empty == bool(left_out)
    assert sm.diff(before, road(2, metres=(6000, 9000)))["overall"]["verdict"].item() == "too_few"


def test_a_long_red_light_and_idle_samples_are_no_findings():
    before, after = road(1), road(2)
    stop = after["sinr_db"] == after["sinr_db"].min()
    waiting = after.loc[after.index.repeat(np.where(stop, 600, 1))].assign(active=True)
    idle = waiting.assign(active=False, throughput_mbps=0.0)
    result = sm.diff(before, pd.concat([waiting, idle]).sort_values("time"))
    assert all(findings(table).empty for table in result.values())
    assert result["overall"]["ratio"].item() == pytest.approx(sm.diff(before, after)["overall"]["ratio"].item(), 0.01)


def test_days_that_differ_are_not_taken_for_a_change():
    results = [sm.diff(road(seed, day_spread=0.5), road(seed + 20, day_spread=0.5))["overall"] for seed in range(20)]
    overall = pd.concat(results)
    assert (np.abs(np.log(overall["ratio"])) > np.log(1.25)).sum() >= 8 and len(findings(overall)) <= 2


def test_no_traffic_is_an_outage_unless_it_is_the_rule_on_both_sides():
    before, after = (road(seed)[["ue_id", "time", "throughput_mbps"]] for seed in (1, 2))
    dead = sm.diff(before, after.assign(throughput_mbps=0.0))["overall"].iloc[0]
    assert (dead["verdict"], dead["after_mbps"]) == ("worse", 0) and pd.isna(dead["cause"])
    before.loc[before.index % 3 > 0, "throughput_mbps"], after.loc[after.index % 9 > 0, "throughput_mbps"] = 0, 0
    assert sm.diff(before, after)["overall"]["verdict"].item() == "same"


def test_the_directions_are_never_mixed():
    before, after = road(1).assign(direction="downlink"), road(2).assign(direction="downlink")
    uplink = after.assign(direction="uplink", throughput_mbps=1.0)
    assert sm.diff(before, pd.concat([after, uplink]))["overall"]["verdict"].item() == "same"
    with pytest.raises(sm.UserError, match="after are of the uplink alone"):
        sm.diff(before, uplink)


@settings(max_examples=15)
@given(
    sizes=st.tuples(st.sampled_from([1, 40, 1600]), st.sampled_from([1, 500, 1600])),
    left_out=st.sets(st.sampled_from(["ue_id", "time", "cell_id", "latitude_deg", "sinr_db", "radio_type"])),
    factor=st.sampled_from([0, 0.5, 1]),
)
def test_swapping_the_sides_mirrors_every_figure(sizes, left_out, factor):
    before, after = (road(seed).head(size).drop(columns=list(left_out)) for seed, size in enumerate(sizes))
    after["throughput_mbps"] *= factor
    for there, back in zip(sm.diff(before, after).values(), sm.diff(after, before).values(), strict=True):
        assert sorted(there["verdict"]) == sorted(back["verdict"].replace({"worse": "better", "better": "worse"}))
        assert np.sort(there["ratio"]) == pytest.approx(np.sort(1 / back["ratio"]), nan_ok=True)
        assert not findings(there).eval("ratio_low <= 1 <= ratio_high or 0.8001 < ratio < 1.2499").any()


def test_the_command_gives_json_and_geojson_and_overwrites_no_log(tmp_path):
    (tmp_path / "after").mkdir()
    road(1).to_csv(before := tmp_path / "before.csv", index=False)
    throttled(road(2), "cell-2").to_csv(tmp_path / "after/log.csv", index=False)
    for _ in range(2):  # The second time, its own output lies among the logs.
        done = cli("diff", before, tmp_path / "after", "--json", "--geojson", tmp_path / "after/places.geojson")
    result, features = json.loads(done.stdout), json.loads((tmp_path / "after/places.geojson").read_text())["features"]
    assert list(result) == ["overall", "cells", "places"] and not done.stderr
    assert all(each.keys() >= FIXED_KEYS for each in (result["overall"], *result["cells"].values(), *result["places"]))
    assert [result["cells"][cell]["cause"] for cell in ("cell-2", "cell-1")] == ["capacity", None]
    assert [each["properties"] for each in features] == result["places"]
    (ring,), place = features[0]["geometry"]["coordinates"], result["places"][0]
    assert ring[0] == ring[-1] and (ring[2][1] - ring[0][1]) * 111_320 == pytest.approx(250, abs=0.5)
    assert np.mean(ring[:-1], axis=0) == pytest.approx([place["longitude_deg"], place["latitude_deg"]])
    assert "would be overwritten" in cli("diff", before, tmp_path / "after", "--geojson", before, fails=True).stderr


def test_the_cell_that_fell_in_february_is_named_and_near_the_top(tmp_path):
    for log in real_logs("ucc-5g").glob("t*/*.csv"):
        (folder := tmp_path / ("february" if "2020.02" in log.name else "winter")).mkdir(exist_ok=True)
        shutil.copy(log, folder)
    lines = cli("diff", tmp_path / "winter", tmp_path / "february").stdout.splitlines()
    assert "11119117 (-62%)" in lines[-1] and "11119117" in "".join(lines[lines.index("Cells") :][:6])


def test_the_variance_is_that_of_leaving_out_each_run_in_turn():
    before, after = road(1, 4).sample(frac=0.1, random_state=0), road(2, 3, (1000, 5000)).sample(300, random_state=0)
    rows = Drives.of(*(Logs([each]).read_all() for each in (before, after))).rows
    matching = Matching(rows, np.zeros(len(rows), int), rows["place"].to_numpy())
    shares = rows.pivot_table("weight", "place", "side", "sum").min(axis=1, skipna=False).clip(upper=20)

    def change(part):
        means = part.pivot_table("throughput_mbps", "place", "side").dropna()
        return np.diff(np.log(means.mul(shares, axis=0).sum())).item()

    shifts = [change(rows[rows["run"] != run]) - change(rows) for run in range(7)]
    assert matching.uncertainty().variance.item() == pytest.approx(6 / 7 * np.square(shifts).sum(), rel=1e-4)


def test_faults_are_found_although_most_cells_have_changed():
    after = road(2, metres=(0, 12_000))
    after["throughput_mbps"] *= np.array([0.3, 1, 2])[after["cell_id"].str[5:].astype(int) % 3]
    cells = sm.diff(road(1, metres=(0, 12_000)), after)["cells"]
    assert cells["verdict"].value_counts().to_dict() == {"worse": 4, "same": 4, "better": 4}


def test_a_fallback_to_another_cell_is_laid_at_the_cell_that_is_gone_and_names_the_overall_cause():
    after = throttled(road(2, metres=(0, 3000)), "cell-2", radio_type="4G", cell_id="old site")
    result = sm.diff(road(1, metres=(0, 3000)), after)
    assert result["cells"].loc["cell-2", ["verdict", "cause", "seen"]].tolist() == ["worse", "fallback", "before"]
    assert result["overall"].loc[0, ["verdict", "cause"]].tolist() == ["worse", "fallback"]


def test_pauses_are_left_out_of_both_sides_if_only_one_marks_them():
    marked = road(1).assign(active=lambda rows: rows.index % 3 > 0)
    marked["throughput_mbps"] *= marked["active"]
    assert sm.diff(marked, marked.drop(columns="active"))["overall"]["ratio"].item() == pytest.approx(1)


def test_laps_without_a_break_keep_the_places_of_one_lap():
    laps = [road(seed).assign(ue_id="phone", time=lambda rows: 1.7e9 + rows.index) for seed in (1, 2)]
    assert sm.diff(*laps)["overall"]["place_m"].item() == 250
