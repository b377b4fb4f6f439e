"""`describe`: the paper's Table 2 for any logs, and how they were understood."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from batch_trainer.data.groups import Groups
from replay.parsing.tally import Tally
from throughput_core.cadence import Cadence
from throughput_core.cadence_meter import measure_step
from throughput_core.fields import THROUGHPUT, TIME, UE
from throughput_core.jit import Array
from throughput_core.samples import Samples, keys, numbers, series_keys

_STATISTICS = ("max", "min", "mean", "median", "std")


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

        summary = part(slice(None), tally.rejected.total()) | self._timing()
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

    def _timing(self) -> dict[str, Any]:
        series, times = series_keys(self.samples), numbers(self.samples, TIME)
        step, order = measure_step(series, times), np.argsort(series, kind="stable")
        gaps = np.diff(times[order])[np.diff(series[order]) == 0]
        follows = (gaps >= 0) & (gaps <= Cadence.of(step or 1).expiry_s)
        return {"span_s": round(float(np.ptp(times)), 3), "cadence_s": step, "with_history": int(follows.sum())}

    def _field(self, name: str) -> dict[str, Any]:
        column = self.samples[name]
        about = {"missing": pc.sum(column.is_null(nan_is_null=True)).as_py()}
        if not pa.types.is_floating(column.type):
            return about | {"distinct": pc.count_distinct(column).as_py()}
        about["impossible"] = self.tally.impossible_readings[name]
        values = numbers(self.samples, name)
        present = values[~np.isnan(values)]
        return about | ({"outliers": _outliers(present)} | _statistics(present) if len(present) else {})
