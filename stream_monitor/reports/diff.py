"""What `diff` shows."""

from collections.abc import Iterator

import pandas as pd

from batch_trainer.studies.diff.drives import SIDES
from batch_trainer.studies.diff.explanation import HOLDS_FROM_R2
from batch_trainer.studies.diff.findings import Diff
from batch_trainer.studies.diff.matching import ENOUGH_UNITS
from batch_trainer.studies.diff.verdicts import BETTER, FINDINGS, SAME, TOO_FEW, VERDICTS, WORSE
from stream_monitor.reports.tables import Table, number
from throughput_core.causes import CAPACITY, GENERATION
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

_LOW_OVERLAP = 0.75
_SUSPECT_RATIO = 0.5
_LIFTED = {
    "fallback": "less fallback",
    "interference": "less interference",
    "coverage": "more coverage",
    CAPACITY: "more capacity",
}
_ONE_SIDED = {"before": " (gone)", "after": " (new)"}


def verdict(diff: Diff) -> str:
    whole = diff.overall.iloc[0]
    rates = f"{_mbps(whole.before_mbps)} to {_mbps(whole.after_mbps)} Mbit/s"
    if pd.isna(whole.ratio):
        kind = "cell" if whole.matched_by == CELL else "place"
        return f"The two sides have no {kind} in common, so their means ({rates}) cannot be compared."
    opening = {
        WORSE: "Throughput got worse",
        BETTER: "Throughput got better",
        SAME: "No overall change shows",
        TOO_FEW: "These logs are too few to tell whether throughput changed overall",
    }[whole.verdict]
    clauses = "; ".join([f"{opening} ({rates}, {_change(whole)})", *_local_findings(diff)])
    return " ".join([f"{clauses}.", *_cautions(diff)])


def _local_findings(diff: Diff) -> Iterator[str]:
    families = {noun: table for noun, table in (("cell", diff.cells), ("place", diff.places)) if len(table)}
    for word in FINDINGS:
        counts = {noun: (table.verdict == word).sum() for noun, table in families.items()}
        if found := " and ".join(_counted(count, noun) for noun, count in counts.items() if count):
            leaders = diff.cells[diff.cells.verdict == word].head(1).iterrows()
            yield f"{found} got {word}" + "".join(
                f", led by cell {cell_label(row)} ({_change(row)})" for _, row in leaders
            )
    if families and all(findings(table).empty for table in families.values()):
        is_judged = any((table.verdict == SAME).any() for table in families.values())
        yield f"no {' or '.join(families)} {'changed beyond doubt' if is_judged else 'has enough runs for a verdict'}"


def _cautions(diff: Diff) -> Iterator[str]:
    whole = diff.overall.iloc[0]
    if findings(diff.cells).empty and len(cells := suspects(diff.cells).head(3)):
        named = ", ".join(f"{cell_label(row)} ({percent(row.ratio)})" for _, row in cells.iterrows())
        yield f"Cells worth another drive: {named}."
    has_findings = any(len(findings(table)) for table in (diff.overall, diff.cells, diff.places))
    if has_findings and min(whole.before_runs, whole.after_runs) < ENOUGH_UNITS:
        yield "With so few runs, an unusual day could look the same."
    if pd.isna(whole.ratio_low):
        yield "An interval needs three runs a side, or 180 samples."
    if whole.before_overlap < _LOW_OVERLAP:
        yield f"Only {whole.before_overlap:.0%} of the earlier logs have a match in the later ones."
    if abs(whole.after_idle_share - whole.before_idle_share) > _TELLING_IDLE_SHIFT:
        shares = f"{whole.before_idle_share:.0%} to {whole.after_idle_share:.0%}"
        yield f"Idle samples, which are left out, went from {shares}."


def findings(table: pd.DataFrame) -> pd.DataFrame:
    return table[table.verdict.isin(FINDINGS)]


def suspects(table: pd.DataFrame) -> pd.DataFrame:
    """Those that fell by half, although chance could have done it."""
    return table[(table.verdict == TOO_FEW) & table.ratio_low.notna() & (table.ratio < _SUSPECT_RATIO)]


def cell_label(cell: pd.Series) -> str:
    return printable(cell.name, 60) + _ONE_SIDED.get(cell.seen, "")


def place_label(place: pd.Series) -> str:
    return f"P{place.name + 1}"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def _with_cause(text: str, row: pd.Series) -> str:
    if pd.isna(row.cause):
        return text
    return f"{text}, {_LIFTED[row.cause]}" if row.verdict == BETTER else f"{text} by {row.cause}"


def _change(row: pd.Series) -> str:
    return _with_cause(percent(row.ratio), row)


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
    return [overall_table(diff), *cell_tables(diff), *place_tables(diff)]


def overall_table(diff: Diff) -> Table:
    whole = diff.overall.iloc[0]
    overlap = f"{whole.before_overlap:.0%} of the logs before and {whole.after_overlap:.0%} of those after"
    if pd.isna(whole.ratio):
        return _table("Overall", {}, diff.overall, "These are plain means.")
    if diff.grid:
        places = _counted(len(diff.places), "place")
        basis = f"Compared on {places} of {diff.grid.side_m:g} m that both sides passed: {overlap}."
    elif whole.matched_by == CELL:
        basis = f"Without positions on both sides, compared on the cells that both used: {overlap}."
    else:
        basis = "Without positions or cells on both sides, other conditions could be all the difference."
    note = (
        f"{basis} That is {whole.before_samples:,} and {whole.after_samples:,} samples. Idle ones are left out: "
        f"{whole.before_idle_share:.0%} and {whole.after_idle_share:.0%}. {_model_note(whole.model_r2)}"
    )
    return _table("Overall", {}, diff.overall, note)


def _model_note(r2: float) -> str:
    if pd.isna(r2):
        return "It takes 200 earlier samples with radio readings to say how much those explain."
    if r2 < HOLDS_FROM_R2:
        return f"The radio readings do not predict throughput on unseen data (R² {r2:.2f}), so changes are not split."
    return (
        '"By radio" is the change that the readings predict, from a model of the earlier drives '
        f'(R² {r2:.2f} on unseen data, on a log scale), and "Rest" what remains.'
    )


def leading(table: pd.DataFrame) -> pd.DataFrame:
    """The findings, then the largest falls among the others."""
    return table[table.ratio.notna()].head(min(max(len(findings(table)), _FEWEST_ROWS), _MOST_FINDINGS))


def cell_tables(diff: Diff) -> list[Table]:
    shown = leading(diff.cells)
    note = _tally(diff.cells, shown)
    if (shown.seen != "both").any():
        note += " A cell that is gone or new is compared with whatever serves its places on the other side."
    return (
        [_table("Cells", {"Cell": [cell_label(row) for _, row in shown.iterrows()]}, shown, note)] if len(shown) else []
    )


def place_tables(diff: Diff) -> list[Table]:
    shown = leading(diff.places)
    positions = [f"{latitude:.4f},{longitude:.4f}" for latitude, longitude in shown[[LATITUDE, LONGITUDE]].to_numpy()]
    names = {"Place": [place_label(row) for _, row in shown.iterrows()], "Position": positions}
    if (served := shown[[f"{side}_{CELL}" for side in SIDES]]).notna().any(axis=None):
        names["Cell"] = [" → ".join(dict.fromkeys(pair)) for pair in served.fillna(number(None)).to_numpy()]
    return [_table("Places", names, shown, _tally(diff.places, shown))] if len(shown) else []


def _tally(table: pd.DataFrame, shown: pd.DataFrame) -> str:
    counts = ", ".join(f"{(table.verdict == each).sum():,} {each.replace('_', ' ')}" for each in VERDICTS)
    rest = " Findings come first, then the largest falls; --json has all." * (len(shown) < len(table))
    return f"Of {len(table):,}: {counts}. Intervals are 95% or, to allow for the number tested, wider.{rest}"


def _table(title: str, names: dict[str, list[str]], table: pd.DataFrame, note: str) -> Table:
    texts = names | {"Verdict": [_with_cause(row.verdict.replace("_", " "), row) for _, row in table.iterrows()]}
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
