"""Some tools log radio readings on rows of their own. Those readings belong to the next sample."""

import numpy as np
import pyarrow as pa

from throughput_core.fields import REQUIRED, TIME, UE
from throughput_core.jit import Array
from throughput_core.samples import Samples, concatenate, keys, numbers

LINE = "\0line"  # Carries each row's line number through filters, under a name no log has.
FRESH_S = 5.0
_MAX_WAITING = 50_000


class SparseRows:
    def __init__(self) -> None:
        self._waiting: Samples | None = None  # Rows of the last batch whose sample is still to come.

    def samples(self, rows: Samples, is_sample: Array, lends: Array) -> Samples:
        """Keep the samples, with their gaps filled from the lending rows since their UE's last one."""
        if self._waiting is None and not lends.any():
            return rows if is_sample.all() else rows.filter(is_sample)
        if self._waiting is not None:
            is_sample = np.r_[np.zeros(len(self._waiting), np.bool_), is_sample]
            lends = np.r_[np.ones(len(self._waiting), np.bool_), lends]
            rows = concatenate([self._waiting, rows])

        ues, time = keys(rows[UE]), numbers(rows, TIME)
        order = np.argsort(ues, kind="stable")
        places = np.arange(len(order))
        # A stretch is a UE's lending rows and the row that ends them.
        begins = np.r_[True, (ues[order][1:] != ues[order][:-1]) | ~lends[order][:-1]]
        stretch_start = np.maximum.accumulate(np.where(begins, places, 0))

        filled = {}
        for name, column in zip(rows.schema.names, rows.columns, strict=True):
            has_value = ~np.asarray(column.is_null(nan_is_null=True))[order]
            if name not in (*REQUIRED, LINE) and not has_value.all():
                latest = np.maximum.accumulate(np.where(has_value, places, -1))
                is_fresh = (latest >= stretch_start) & (time[order] - time[order[latest]] <= FRESH_S)
                source = np.empty_like(order)
                source[order] = order[np.where(is_fresh, latest, places)]
                column = column.take(source)
            filled[name] = column

        ends = np.flatnonzero(np.r_[begins[1:], True])
        is_open = lends[order[ends]][np.cumsum(begins) - 1]
        waiting = np.sort(order[is_open])[-_MAX_WAITING:]
        self._waiting = rows.take(waiting) if len(waiting) else None
        return pa.record_batch(filled).filter(is_sample)
