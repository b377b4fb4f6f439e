"""The report of `describe`."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from batch_trainer.data.groups import Groups
from batch_trainer.data.splits import at_most
from batch_trainer.studies.description import Description
from replay.playback import in_turn
from stream_monitor.reports import maps, plots
from stream_monitor.reports.description import reading_tables, throughput_table
from stream_monitor.reports.groups import largest
from stream_monitor.reports.page import Section
from stream_monitor.reports.plots import THROUGHPUT_AXIS
from throughput_core.fields import FIELDS, LATITUDE, LONGITUDE, THROUGHPUT
from throughput_core.samples import numbers

_STEPS = 400


def sections(description: Description) -> Iterator[Section]:
    samples, measured = description.samples, numbers(description.samples, THROUGHPUT)
    yield throughput_table(description)

    now = next(in_turn([samples])).elapsed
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
        yield maps.route("The route", latitude[placed], longitude[placed], measured[placed], THROUGHPUT_AXIS)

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
    yield from reading_tables(description)
