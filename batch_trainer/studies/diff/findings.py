"""Compares two sides overall, for each cell and for each place."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from batch_trainer.studies.diff.drives import PLACE, RUN, SIDE, SIDES, WEIGHT, Drives
from batch_trainer.studies.diff.explanation import cause_of, expect
from batch_trainer.studies.diff.grid import Grid
from batch_trainer.studies.diff.matching import ENOUGH_UNITS, Matching, log_ratios
from batch_trainer.studies.diff.verdicts import BETTER, FINDINGS, TOO_FEW, WORSE, judge
from throughput_core.fields import CELL, LATITUDE, LONGITUDE, THROUGHPUT
from throughput_core.jit import Array
from throughput_core.samples import Samples

LEVELS = np.linspace(0.01, 0.99, 99)
_REGULAR_SHARE = 0.1  # Of all rows.
_EXPECTED = "expected_mbps"


@dataclass(frozen=True)
class Diff:
    """Its tables have a row for each subject: the worse ones first, then the better, then the rest, each by ratio."""

    overall: pd.DataFrame
    cells: pd.DataFrame  # By cell_id.
    places: pd.DataFrame
    grid: Grid | None
    unshared: pd.DataFrame  # The centres of the places that only one side passed.
    quantiles: dict[str, Array]  # Of throughput and each reading, like with like: a row for each side, at LEVELS.


def diff(before: Samples, after: Samples) -> Diff:
    drives = Drives.of(before, after)
    expectation = expect(drives)
    rows = drives.rows.assign(**{_EXPECTED: np.nan if expectation.mbps is None else expectation.mbps})
    everything = np.zeros(len(rows), np.int64)
    whole = Matching(rows, everything, rows[drives.matched_by].to_numpy() if drives.matched_by else everything)
    weights = [np.bincount(part[SIDE], part[WEIGHT], 2) for part in (rows[[SIDE, WEIGHT]].iloc[whole.rows], rows)]
    overall = _findings(whole, rows, everything, drives.readings).assign(
        **_side_columns("overlap", [weights[0] / weights[1]]),
        **_side_columns("idle_share", [drives.idle_shares]),
        matched_by=drives.matched_by,
        place_m=drives.grid.side_m if drives.grid else np.nan,
        model_r2=np.nan if expectation.r2 is None else expectation.r2,
    )
    main_cells = [_main_cells(rows[rows[SIDE] == side]) for side in range(len(SIDES))]
    cells, places = _by_cell(drives, rows, main_cells), _by_place(drives, rows, main_cells)
    is_shared = places["ratio"].notna()
    overall["cause"] = pd.array([_overall_cause(overall.iloc[0], [places[is_shared], cells])], dtype="str")
    return Diff(
        overall,
        _worst_first(cells),
        _worst_first(places[is_shared]).reset_index(drop=True),
        drives.grid,
        places.loc[~is_shared, [LATITUDE, LONGITUDE]],
        _quantiles(whole, rows, drives.readings),
    )


def _by_cell(drives: Drives, rows: pd.DataFrame, main_cells: list[pd.Series]) -> pd.DataFrame:
    """A regular cell that only one side has is compared with whatever serves its places on the other."""
    groups = rows.groupby(CELL)
    sides = groups[SIDE].mean().map({0: SIDES[0], 1: SIDES[1]}).fillna("both").astype("str")
    is_regular = (groups[RUN].nunique() >= ENOUGH_UNITS) | (groups.size() >= _REGULAR_SHARE * len(rows))
    stand_ins = []
    for side, main in enumerate(main_cells):
        lone = main[main.isin(sides.index[is_regular & (sides == SIDES[side])])]
        there = rows[(rows[SIDE] != side) & rows[PLACE].isin(lone.index)]
        stand_ins.append(there.assign(**{CELL: there[PLACE].map(lone).astype(np.int64)}))
    rows = pd.concat([rows, *stand_ins], ignore_index=True)
    cells, strata = rows[CELL].to_numpy(), rows[PLACE].to_numpy() if drives.grid else np.zeros(len(rows), np.int64)
    table = _findings(Matching(rows, cells, strata), rows, cells, drives.readings)
    table = table.join(sides.rename("seen")).join(groups[[LATITUDE, LONGITUDE]].median())
    return table.set_axis(pd.Index(drives.cell_ids, dtype="str", name=CELL)[table.index])


def _by_place(drives: Drives, rows: pd.DataFrame, main_cells: list[pd.Series]) -> pd.DataFrame:
    places, names = rows[PLACE].to_numpy(), pd.Series(drives.cell_ids, dtype="str")
    table = _findings(Matching(rows, places, np.zeros_like(places)), rows, places, drives.readings)
    centres = drives.grid.centres(table.index.to_numpy()) if drives.grid else np.empty((2, 0))
    table[LATITUDE], table[LONGITUDE] = (each.round(6) for each in centres)
    for side, main in zip(SIDES, main_cells, strict=True):
        table[f"{side}_{CELL}"] = main.map(names).astype("str")
    return table


def _overall_cause(overall: pd.Series, families: list[pd.DataFrame]) -> object:
    """A local fault hardly moves the mean readings, so findings that make up most of the change lend it their cause."""
    for table in families if overall["verdict"] in FINDINGS else ():
        matched = table[table["ratio"].notna()]
        changes = (matched["after_mbps"] - matched["before_mbps"]) * np.sign(overall["ratio"] - 1)
        by_cause = changes[matched["verdict"] == overall["verdict"]].groupby(matched["cause"], dropna=False).sum()
        if len(by_cause) and by_cause.max() > changes.sum() / 2:
            return by_cause.idxmax()
    return overall["cause"]


def _findings(matching: Matching, rows: pd.DataFrame, subjects: Array, readings: list[str]) -> pd.DataFrame:
    """A subject that has nothing to match still shows each side's plain mean."""
    mbps, samples = matching.means(THROUGHPUT), matching.samples()
    changes, explained = log_ratios(mbps), log_ratios(matching.means(_EXPECTED))
    verdicts = judge(changes, samples.min(axis=1), matching.uncertainty())
    means = {name: matching.means(name) for name in readings}
    causes = np.full(len(changes), None)
    for at in np.flatnonzero(np.isin(verdicts.verdict, FINDINGS)):
        causes[at] = cause_of(changes[at], explained[at], {name: np.diff(each[at])[0] for name, each in means.items()})
    columns = _side_columns("mbps", mbps) | {
        "ratio": np.exp(changes),
        "ratio_low": verdicts.low,
        "ratio_high": verdicts.high,
        "verdict": verdicts.verdict,
        "cause": pd.array(causes, dtype="str"),
        "explained_ratio": np.exp(explained),
        "unexplained_ratio": np.exp(changes - explained),
    }
    for name, both in ({"samples": samples, "runs": matching.runs()} | means).items():
        columns |= _side_columns(name, both)

    plain = rows[THROUGHPUT].groupby([subjects, rows[SIDE]]).mean().unstack().reindex(columns=[0, 1])
    plain = plain.drop(-1, errors="ignore").set_axis([f"{side}_mbps" for side in SIDES], axis=1)
    counts = [f"{side}_{name}" for name in ("samples", "runs") for side in SIDES]
    table = pd.DataFrame(columns, matching.subjects).reindex(plain.index).fillna(plain)
    return table.fillna({"verdict": TOO_FEW} | dict.fromkeys(counts, 0)).astype(dict.fromkeys(counts, int))


def _side_columns(name: str, pairs: ArrayLike) -> dict[str, Any]:
    return {f"{side}_{name}": each for side, each in zip(SIDES, np.transpose(pairs), strict=True)}


def _main_cells(rows: pd.DataFrame) -> pd.Series:
    """For each place, the cell that served most of it."""
    served = rows[(rows[CELL] >= 0) & (rows[PLACE] >= 0)].groupby([PLACE, CELL], as_index=False)[WEIGHT].sum()
    return served.sort_values(WEIGHT, kind="stable").groupby(PLACE)[CELL].last()


def _worst_first(table: pd.DataFrame) -> pd.DataFrame:
    is_better = table["verdict"] == BETTER
    ranks = np.select([table["verdict"] == WORSE, is_better, table["ratio_low"].notna()], [0, 1, 2], 3)
    return table.iloc[np.lexsort((np.where(is_better, -table["ratio"], table["ratio"]), ranks))]


def _quantiles(whole: Matching, rows: pd.DataFrame, readings: list[str]) -> dict[str, Array]:
    weights, sides, quantiles = whole.row_weights(), rows[SIDE].to_numpy()[whole.rows], {}
    for name in (THROUGHPUT, *readings):
        values = rows[name].to_numpy()[whole.rows]
        parts = [(sides == side) & ~np.isnan(values) for side in range(len(SIDES))]
        if all(part.any() for part in parts):
            quantiles[name] = np.array(
                [np.quantile(values[part], LEVELS, weights=weights[part], method="inverted_cdf") for part in parts]
            )
    return quantiles
