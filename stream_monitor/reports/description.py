"""What `describe` shows."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from batch_trainer.data.groups import Groups
from batch_trainer.data.splits import at_most
from batch_trainer.studies.description import Description
from replay.playback import in_turn
from stream_monitor.reports import plots
from stream_monitor.reports.groups import largest
from stream_monitor.reports.page import Section
from stream_monitor.reports.plots import THROUGHPUT_AXIS
from stream_monitor.reports.tables import Table, number
from throughput_core.clock import FeedClock
from throughput_core.fields import FIELDS, LATITUDE, LONGITUDE, THROUGHPUT, UE
from throughput_core.samples import keys, numbers

_SHOWN_GROUPS, _STEPS = 200, 400


def verdict(description: Description) -> str:
    whole, rates = description.summary, description.summary[THROUGHPUT]
    rejected = f"{whole['rejected']:,} rows were rejected" if whole["rejected"] else "no row was rejected"
    return (
        f"{whole['samples']:,} samples from {whole['ues']:,} UE{'s' * (whole['ues'] != 1)} have a median "
        f"throughput of {number(rates['median'])} Mbit/s and a mean of {number(rates['mean'])}; {rejected}."
    )


def tables(description: Description) -> list[Table]:
    return [_throughput_table(description), *_reading_tables(description)]


def _reading_tables(description: Description) -> list[Table]:
    found = _field_table(description), *_column_tables(description), _left_out_table(description)
    return [table for table in found if table.rows]


def _throughput_table(description: Description) -> Table:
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


def sections(description: Description) -> Iterator[Section]:
    samples, measured = description.samples, numbers(description.samples, THROUGHPUT)
    yield _throughput_table(description)

    now = FeedClock().advance(next(in_turn([samples])).times, keys(samples[UE]))
    step = max(np.ceil(now[-1] / _STEPS), 1)
    low, median, high = pd.Series(measured).groupby(now // step).quantile([0.1, 0.5, 0.9]).unstack().T.to_numpy()
    x = plots.time_axis(np.unique(now // step) * step)
    note = f"In steps of {step:.0f} s. Runs follow each other, with the idle time between them closed up."
    band = ("10% to 90%", low, high)
    yield plots.lines("Throughput over time", x, {"median": median}, THROUGHPUT_AXIS, band=band, note=note)

    if groups := description.groups or Groups.telling(samples):
        members, suffix = largest(groups.members())
        by_group = {label: measured[rows] for label, rows in members.items()}
        yield plots.boxes(f"Throughput by {groups.name}{suffix}", by_group, THROUGHPUT_AXIS)

    latitude, longitude = numbers(samples, LATITUDE), numbers(samples, LONGITUDE)
    if len(placed := at_most(np.flatnonzero(~np.isnan(latitude + longitude)), plots.MOST_POINTS, seed=0)):
        yield plots.route("The route", latitude[placed], longitude[placed], measured[placed], THROUGHPUT_AXIS)

    fields = description.summary["fields"]
    flawed = {name: about for name, about in fields.items() if about["missing"] or about.get("outliers")}
    shares = {
        key: [100 * each.get(key, 0) / len(samples) for each in flawed.values()] for key in ("missing", "outliers")
    }
    if flawed:
        yield plots.bars("Missing values and outliers", list(flawed), shares, "Share of the samples (%)")

    inputs = [name for name, about in fields.items() if about.get("std") and name in FIELDS and FIELDS[name].is_input]
    if inputs:
        rows = at_most(np.arange(len(samples)), plots.MOST_POINTS, seed=0)
        matrix = pd.DataFrame({name: numbers(samples, name)[rows] for name in (THROUGHPUT, *inputs)}).corr("spearman")
        note = "Inputs that correlate strongly tell the model much the same thing."
        yield plots.correlations("Correlated inputs", list(matrix), matrix.to_numpy(), note)
    yield from _reading_tables(description)
