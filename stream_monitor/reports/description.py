"""What `describe` shows."""

from collections import defaultdict
from pathlib import Path

from batch_trainer.studies.description import Description
from stream_monitor.reports.tables import Table, number
from throughput_core.cadence import spelled
from throughput_core.fields import FIELDS, THROUGHPUT

_SHOWN_GROUPS = 200
_LENGTHS = ("days", 86_400), ("hours", 3600), ("minutes", 60), ("s", 1)


def verdict(description: Description) -> str:
    whole, rates = description.summary, description.summary[THROUGHPUT]
    rejected = f"{whole['rejected']:,} rows were rejected" if whole["rejected"] else "no row was rejected"
    return (
        f"{whole['samples']:,} samples from {whole['ues']:,} UE{'s' * (whole['ues'] != 1)} have a median "
        f"throughput of {number(rates['median'])} Mbit/s and a mean of {number(rates['mean'])}; {rejected}. "
        f"They span {_length(whole['span_s'])}"
        + (f", a UE's come every {spelled(whole['cadence_s'])}" if whole["cadence_s"] else "")
        + f", and {whole['with_history']:,} have history."
    )


def _length(seconds: float) -> str:
    """
    >>> _length(4.75), _length(8100), _length(4e5)
    ('4.8 s', '2.2 hours', '4.6 days')
    """
    name, unit = next((each for each in _LENGTHS if seconds >= 2 * each[1]), _LENGTHS[-1])
    return f"{seconds / unit:,.1f} {name}"


def tables(description: Description) -> list[Table]:
    return [throughput_table(description), *reading_tables(description)]


def reading_tables(description: Description) -> list[Table]:
    found = _field_table(description), *_column_tables(description), _left_out_table(description)
    return [table for table in found if table.rows]


def throughput_table(description: Description) -> Table:
    groups = list(description.summary.get("groups", {}).items())
    rows = [
        [label, f"{part['samples']:,}", f"{part['ues']:,}", *map(number, part[THROUGHPUT].values())]
        for label, part in [*groups[:_SHOWN_GROUPS], ("all", description.summary)]
    ]
    columns = [
        description.groups.name if description.groups else "",
        "Samples",
        "UEs",
        "Max",
        "Min",
        "Mean",
        "Median",
        "Std",
    ]
    hidden = f"{len(groups) - _SHOWN_GROUPS:,} more groups are in --json." if len(groups) > _SHOWN_GROUPS else ""
    return Table("Throughput (Mbit/s)", columns, rows, hidden)


def _field_table(description: Description) -> Table:
    rows = [
        [
            name,
            FIELDS[name].unit if name in FIELDS else "",
            *(f"{about[key]:,}" if key in about else "" for key in ("missing", "impossible", "outliers", "distinct")),
            *(number(about[key]) if key in about else "" for key in ("min", "median", "max")),
        ]
        for name, about in description.summary["fields"].items()
    ]
    columns = ["Field", "Unit", "Missing", "Impossible", "Outliers", "Distinct", "Min", "Median", "Max"]
    note = "Impossible readings count as missing. Outliers (1.5 IQR beyond the quartiles) are kept."
    return Table("Fields", columns, rows, note, text_columns=2)


def _column_tables(description: Description) -> list[Table]:
    alike = defaultdict(list)
    for name, entry in description.tally.logs.items():
        alike[entry.note or entry.plan.layout, tuple(entry.plan.understanding())].append(name)
    tables = []
    for (layout, columns), names in alike.items():
        files = Path(names[0]).name + (f" and {len(names) - 1} more" if len(names) > 1 else "")
        ignored = ", ".join(name for name, field, _ in columns if not field)
        rows = [[name, field, unit or ""] for name, field, unit in columns if field]
        note = f"{files}." + (f" Ignored: {ignored}." if ignored else "")
        tables.append(Table(f"Columns: {layout}", ["Column", "Read as", "Unit"], rows, note, text_columns=3))
    return tables


def _left_out_table(description: Description) -> Table:
    rows = [["rejected", str(reason), f"{count:,}"] for reason, count in (+description.tally.rejected).items()]
    rows += [["no sample", str(reason), f"{count:,}"] for reason, count in description.tally.not_samples.items()]
    rows += [["skipped file", f"{name}: {why}", ""] for name, why in description.tally.skipped_files.items()]
    return Table("Left out", ["What", "Reason", "Rows"], rows, "; ".join(description.tally.examples), text_columns=2)
