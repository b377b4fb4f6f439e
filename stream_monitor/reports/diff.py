"""What `diff` shows."""

from typing import Any

import pandas as pd

from batch_trainer.studies.diff.drives import SIDES
from batch_trainer.studies.diff.explanation import HOLDS_FROM_R2
from batch_trainer.studies.diff.findings import Diff
from batch_trainer.studies.diff.matching import ENOUGH_UNITS
from batch_trainer.studies.diff.verdicts import BETTER, SAME, TOO_FEW, VERDICTS, WORSE
from stream_monitor.reports.tables import Table, number
from throughput_core.causes import GENERATION
from throughput_core.errors import printable
from throughput_core.fields import CELL, LATITUDE, LONGITUDE

READING_NAMES = {
    "rsrp_dbm": "RSRP (dBm)",
    "sinr_db": "SINR (dB)",
    "nr_rsrp_dbm": "NR RSRP (dBm)",
    "nr_sinr_db": "NR SINR (dB)",
    GENERATION: "Radio (G)",
}
_MOST_FINDINGS, _FEWEST_ROWS = 100, 10
_TELLING_IDLE_SHIFT = 0.2

Row = Any  # Of one of a Diff's tables.


def verdict(diff: Diff) -> str:
    whole = diff.overall.iloc[0]
    rates = f"{_mbps(whole.before_mbps)} to {_mbps(whole.after_mbps)} Mbit/s"
    if pd.isna(whole.ratio):
        kind = "cell" if whole.matched_by == CELL else "place"
        return f"The two sides have no {kind} in common, so their means ({rates}) cannot be compared."
    change = f"{rates}, {percent(whole.ratio)}"
    opening = {
        WORSE: f"Throughput got worse ({change}{_by(whole)})",
        BETTER: f"Throughput got better ({change}{_by(whole)})",
        SAME: f"No overall change shows ({change})",
        TOO_FEW: f"The drives are too few to tell whether throughput changed overall ({change})",
    }[whole.verdict]
    return f"{opening}{_local_findings(diff)}.{_cautions(diff)}"


def _local_findings(diff: Diff) -> str:
    families = {noun: table for noun, table in (("cell", diff.cells), ("place", diff.places)) if len(table)}
    said = []
    for word in (WORSE, BETTER):
        counts = {noun: int((table.verdict == word).sum()) for noun, table in families.items()}
        if found := [f"{count:,} {noun}{'s' * (count > 1)}" for noun, count in counts.items() if count]:
            said.append(f"{' and '.join(found)} got {word}")
            if word == WORSE and counts.get("cell"):
                cell = diff.cells.iloc[0]
                worst = "most of all " * (counts["cell"] > 1) + f"cell {printable(cell.name, 60)}"
                said[0] += f" ({worst}: {percent(cell.ratio)}{_by(cell)})"
    if said or not families:
        return "".join(f"; {each}" for each in said)
    if all((table.verdict == TOO_FEW).all() for table in families.values()):
        return f"; no {' or '.join(families)} has enough samples for a verdict"
    text = f"; no {' or '.join(families)} changed beyond doubt"
    named = [f"{printable(name, 60)} ({percent(ratio)})" for name, ratio in suspects(diff.cells).ratio.head(3).items()]
    return text + f". Worth another drive: cell{'s' * (len(named) > 1)} {', '.join(named)}" * bool(named)


def suspects(table: pd.DataFrame) -> pd.DataFrame:
    """Those that fell by half, although chance could have done it."""
    return table[(table.verdict == TOO_FEW) & table.ratio_low.notna() & (table.ratio < 0.5)]


def _cautions(diff: Diff) -> str:
    whole, text = diff.overall.iloc[0], ""
    has_findings = any(table.verdict.isin([WORSE, BETTER]).any() for table in (diff.overall, diff.cells, diff.places))
    if has_findings and min(whole.before_runs, whole.after_runs) < ENOUGH_UNITS:
        text += " With so few runs, an unusual day could look the same."
    if abs(whole.after_idle_share - whole.before_idle_share) > _TELLING_IDLE_SHIFT:
        shares = f"{whole.before_idle_share:.0%} to {whole.after_idle_share:.0%}"
        text += f" Idle samples, which are left out, went from {shares}."
    return text


def _by(row: Row) -> str:
    return f", cause: {row.cause}" if pd.notna(row.cause) else ""


def percent(ratio: float) -> str:
    """
    >>> percent(0.4), percent(1.25), percent(0.999), percent(12.3)
    ('-60%', '+25%', '0%', '×12')
    """
    if pd.isna(ratio):
        return number(None)
    if ratio >= 3:
        return "over ×999" if ratio > 999 else f"×{ratio:.{int(ratio < 10)}f}"
    return f"{ratio - 1:+.0%}" if abs(ratio - 1) >= 0.005 else "0%"


def _mbps(value: float) -> str:
    return number(value, 0 if value >= 100 else 1 if value >= 1 else 2)


def tables(diff: Diff) -> list[Table]:
    return [overall_table(diff), *cell_tables(diff), *place_tables(diff), *one_sided_tables(diff)]


def overall_table(diff: Diff) -> Table:
    whole = diff.overall.iloc[0]
    overlap = f"{whole.before_overlap:.0%} of the drives before and {whole.after_overlap:.0%} of those after"
    if diff.grid:
        basis = (
            f"Compared on the {len(diff.places):,} places of {diff.grid.side_m:g} m that both sides passed: {overlap}."
        )
    elif whole.matched_by == CELL:
        basis = f"Without positions on both sides, compared on the cells that both used: {overlap}."
    else:
        basis = "Without positions or cells on both sides, another route could be all the difference."
    note = (
        f"{basis} That is {whole.before_samples:,} and {whole.after_samples:,} samples. "
        f"Idle samples are left out: {whole.before_idle_share:.0%} and "
        f"{whole.after_idle_share:.0%}. {_model_note(whole.model_r2)}"
    )
    return _table("Overall", {}, diff.overall, note)


def _model_note(r2: float) -> str:
    if pd.isna(r2):
        return "There are too few radio readings to say how much of a change they explain."
    if r2 < HOLDS_FROM_R2:
        return f"The radio readings do not predict throughput on unseen data (R² {r2:.2f}), so changes are not split."
    return (
        '"By radio" is the change that the readings predict, from a model of the earlier drives '
        f'(R² {r2:.2f} on unseen data, on a log scale), and "Rest" what remains.'
    )


def leading(table: pd.DataFrame) -> pd.DataFrame:
    """The findings, then the largest falls among the others."""
    findings = table.verdict.isin([WORSE, BETTER]).sum()
    return table[table.ratio.notna()].head(min(max(findings, _FEWEST_ROWS), _MOST_FINDINGS))


def place_label(index: int) -> str:
    return f"P{index + 1}"


def cell_tables(diff: Diff) -> list[Table]:
    shown = leading(diff.cells)
    return [_table("Cells", {"Cell": list(shown.index)}, shown, _tally(diff.cells, shown))] if len(shown) else []


def place_tables(diff: Diff) -> list[Table]:
    shown = leading(diff.places)
    positions = [f"{latitude:.4f},{longitude:.4f}" for latitude, longitude in shown[[LATITUDE, LONGITUDE]].to_numpy()]
    names = {"Place": list(map(place_label, shown.index)), "Position": positions}
    if (served := shown[[f"{side}_{CELL}" for side in SIDES]]).notna().any(axis=None):
        names["Cell"] = [" → ".join(dict.fromkeys(pair)) for pair in served.fillna(number(None)).to_numpy()]
    return [_table("Places", names, shown, _tally(diff.places, shown))] if len(shown) else []


def one_sided_tables(diff: Diff) -> list[Table]:
    """A cell that is off the air has no samples to compare, but its places show another cell."""
    gone = diff.cells.index[diff.cells.after_mbps.isna()]
    taken_over = diff.places[diff.places.before_cell_id.isin(gone)].groupby("before_cell_id")
    places = taken_over.agg(count=("ratio", "size"), before=("before_mbps", "mean"), after=("after_mbps", "mean"))
    rows = [
        [cell, f"{count:,}", f"{_mbps(before)} → {_mbps(after)}"]
        for cell, count, before, after in places[places["count"] > 1].nlargest(_FEWEST_ROWS, "count").itertuples()
    ]
    note = "Each was the main cell of places that both sides passed, and carried no traffic afterwards."
    return [Table("Cells no longer seen", ["Cell", "Places", "There (Mbit/s)"], rows, note)] if rows else []


def _tally(table: pd.DataFrame, shown: pd.DataFrame) -> str:
    counts = ", ".join(f"{(table.verdict == each).sum():,} {each.replace('_', ' ')}" for each in VERDICTS)
    rest = " Findings come first, then the largest falls; --json has all." * (len(shown) < len(table))
    return f"Of {len(table):,}: {counts}. Intervals are 95% or, to allow for the number tested, wider.{rest}"


def _table(title: str, names: dict[str, list[str]], table: pd.DataFrame, note: str) -> Table:
    causes = (", " + table.cause).fillna("")
    texts = names | {"Verdict": list(table.verdict.str.replace("_", " ") + causes)}
    figures = {
        "Mbit/s": [f"{_mbps(row.before_mbps)} → {_mbps(row.after_mbps)}" for row in table.itertuples()],
        "Runs": [f"{row.before_runs:,}+{row.after_runs:,}" for row in table.itertuples()],
        "Change": list(map(percent, table.ratio)),
        "Interval": [
            f"{percent(low)} to {percent(high)}" if pd.notna(low) else number(None)
            for low, high in zip(table.ratio_low, table.ratio_high, strict=True)
        ],
    }
    if table.explained_ratio.notna().any():
        figures["By radio"] = list(map(percent, table.explained_ratio))
        figures["Rest"] = list(map(percent, table.unexplained_ratio))
    for name, heading in READING_NAMES.items():
        if len((pairs := table.filter([f"{side}_{name}" for side in SIDES])).dropna(how="all")):
            digits = int(name == GENERATION)
            figures[heading] = [
                " → ".join(number(round(each, digits) + 0.0, digits) for each in pair) for pair in pairs.to_numpy()
            ]
    columns = texts | figures
    return Table(title, list(columns), list(zip(*columns.values(), strict=True)), note, text_columns=len(texts))
