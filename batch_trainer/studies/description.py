"""`describe`: the paper's Table 2 for any logs, and how they were understood."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from batch_trainer.data.groups import Groups
from batch_trainer.tables import Table, number
from replay.parsing.tally import Tally
from throughput_core.fields import FIELDS, THROUGHPUT, TIME, UE
from throughput_core.jit import Array
from throughput_core.samples import Samples, keys, numbers

_STATISTICS = ("max", "min", "mean", "median", "std")
_SHOWN_GROUPS = 200


def _statistics(values: Array) -> dict[str, float | None]:
    spread = float(values.std(ddof=1)) if len(values) > 1 else None
    plain = map(float, (values.max(), values.min(), values.mean(), np.median(values)))
    return dict(zip(_STATISTICS, (*plain, spread), strict=True))


def _outliers(values: Array) -> int:
    """Tukey's rule: more than 1.5 interquartile ranges beyond the quartiles."""
    low, high = np.quantile(values, [0.25, 0.75])
    return int(((values < low - 1.5 * (high - low)) | (values > high + 1.5 * (high - low))).sum())


@dataclass(frozen=True)
class Description:
    samples: Samples
    tally: Tally
    groups: Groups | None = None

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        measured, ues, tally = numbers(self.samples, THROUGHPUT), keys(self.samples[UE]), self.tally

        def part(rows: Array | slice, rejected: int = 0) -> dict[str, Any]:
            counts = {"samples": len(measured[rows]), "ues": len(np.unique(ues[rows])), "rejected": rejected}
            return counts | {THROUGHPUT: _statistics(measured[rows])}

        summary = part(slice(None), tally.rejected.total())
        if self.groups:
            summary["groups"] = {label: part(rows) for label, rows in self.groups.members().items()}
        return summary | {
            "fields": {name: self._field(name) for name in self.samples.schema.names if name not in (UE, TIME)},
            "rejected_by_reason": dict(+tally.rejected),
            "rejected_examples": tally.examples,
            "not_samples": dict(tally.not_samples),
            "skipped_files": tally.skipped_files,
            "logs": {
                name: {"layout": entry.note or entry.plan.layout, "samples": entry.samples}
                | {"columns": [{"name": n, "field": f, "unit": u} for n, f, u in entry.plan.understanding()]}
                for name, entry in tally.logs.items()
            },
        }

    def _field(self, name: str) -> dict[str, Any]:
        column = self.samples[name]
        about = {"missing": pc.sum(column.is_null(nan_is_null=True)).as_py()}
        if not pa.types.is_floating(column.type):
            return about | {"distinct": pc.count_distinct(column).as_py()}
        about["impossible"] = self.tally.impossible_readings[name]
        values = numbers(self.samples, name)
        present = values[~np.isnan(values)]
        return about | ({"outliers": _outliers(present)} | _statistics(present) if len(present) else {})

    @property
    def verdict(self) -> str:
        whole, rates = self.summary, self.summary[THROUGHPUT]
        rejected = f"{whole['rejected']:,} rows were rejected" if whole["rejected"] else "no row was rejected"
        return (
            f"{whole['samples']:,} samples from {whole['ues']:,} UE{'s' * (whole['ues'] != 1)} have a median "
            f"throughput of {number(rates['median'])} Mbit/s and a mean of {number(rates['mean'])}; {rejected}."
        )

    def tables(self) -> list[Table]:
        tables = [
            self._throughput_table(),
            self._field_table(),
            *self._column_tables(),
            self._left_out_table(),
        ]
        return [table for table in tables if table.rows]

    def _throughput_table(self) -> Table:
        groups = list(self.summary.get("groups", {}).items())
        rows = [
            [label, f"{part['samples']:,}", f"{part['ues']:,}", *map(number, part[THROUGHPUT].values())]
            for label, part in [*groups[:_SHOWN_GROUPS], ("all", self.summary)]
        ]
        columns = [
            self.groups.name if self.groups else "",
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

    def _field_table(self) -> Table:
        rows = [
            [
                name,
                FIELDS[name].unit if name in FIELDS else "",
                *(
                    f"{about[key]:,}" if key in about else ""
                    for key in ("missing", "impossible", "outliers", "distinct")
                ),
                *(number(about[key]) if key in about else "" for key in ("min", "median", "max")),
            ]
            for name, about in self.summary["fields"].items()
        ]
        columns = ["Field", "Unit", "Missing", "Impossible", "Outliers", "Distinct", "Min", "Median", "Max"]
        note = "Impossible readings count as missing. Outliers (1.5 IQR beyond the quartiles) are kept."
        return Table("Fields", columns, rows, note, text_columns=2)

    def _column_tables(self) -> list[Table]:
        alike = defaultdict(list)
        for name, entry in self.tally.logs.items():
            alike[entry.note or entry.plan.layout, tuple(entry.plan.understanding())].append(name)
        tables = []
        for (layout, columns), names in alike.items():
            files = Path(names[0]).name + (f" and {len(names) - 1} more" if len(names) > 1 else "")
            ignored = ", ".join(name for name, field, _ in columns if not field)
            rows = [[name, field, unit or ""] for name, field, unit in columns if field]
            note = f"{files}." + (f" Ignored: {ignored}." if ignored else "")
            tables.append(Table(f"Columns: {layout}", ["Column", "Read as", "Unit"], rows, note, text_columns=3))
        return tables

    def _left_out_table(self) -> Table:
        rows = [["rejected", str(reason), f"{count:,}"] for reason, count in (+self.tally.rejected).items()]
        rows += [["no sample", str(reason), f"{count:,}"] for reason, count in self.tally.not_samples.items()]
        rows += [["skipped file", f"{name}: {why}", ""] for name, why in self.tally.skipped_files.items()]
        return Table("Left out", ["What", "Reason", "Rows"], rows, "; ".join(self.tally.examples), text_columns=2)
