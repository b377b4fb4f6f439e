"""Splits samples by a field, or by one of the log's own columns."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from replay.logs import Logs
from replay.parsing.names import plain
from throughput_core.errors import UserError, printable, setting
from throughput_core.fields import FIELDS, RADIO
from throughput_core.jit import Array
from throughput_core.samples import Samples, has

MAX_GROUPS = 200_000
MISSING = "(missing)"


@dataclass(frozen=True)
class Groups:
    name: str
    labels: list[str]
    codes: Array  # Each sample's place in `labels`.

    @classmethod
    def of(cls, samples: Samples, field: str, name: str | None = None) -> "Groups":
        column = samples[field]
        if pa.types.is_floating(column.type):
            column = pa.array(column.to_numpy(zero_copy_only=False), from_pandas=True)
        encoded = column.dictionary_encode(null_encoding="encode")
        if len(encoded.dictionary) > MAX_GROUPS:
            raise UserError(f"{setting('by', printable(field))} gives more than {MAX_GROUPS:,} groups")
        labels = encoded.dictionary.cast(pa.string()).fill_null(MISSING).to_pylist()
        order = sorted(range(len(labels)), key=lambda at: _natural_order(labels[at]))
        return cls(name or field, [labels[at] for at in order], np.argsort(order)[np.asarray(encoded.indices)])

    @classmethod
    def requested(cls, samples: Samples, logs: Logs, by: str) -> "Groups":
        """A column that is read as a field gives that field's values, in its unit."""
        fields = (
            field
            for entry in logs.tally.logs.values()
            for field, binding in entry.plan.bindings.items()
            if plain(entry.plan.header[binding.place]) == plain(by) and binding.within is None
        )
        field = next((each for each in (*([by] if by in FIELDS else fields), by) if has(samples, each)), None)
        if field is None:
            known = ", ".join(samples.schema.names)
            raise UserError(
                f"{setting('by')}: no field or column is called '{printable(by)}'. The fields here: {known}"
            )
        return cls.of(samples, field, by)

    @classmethod
    def telling(cls, samples: Samples) -> "Groups | None":
        """The first field that splits the samples into a handful of groups."""
        for field in (RADIO, "distance_m", "carrier", "mobility", "location", "connections", "ue_id"):
            if has(samples, field) and 1 < len(samples[field].unique()) <= 12:
                return cls.of(samples, field)
        return None

    def members(self, rows: Array | None = None) -> dict[str, Array]:
        """For each group that has any of `rows`: their places within `rows`."""
        codes = self.codes if rows is None else self.codes[rows]
        order = np.argsort(codes, kind="stable")
        parts = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
        return {self.labels[codes[part[0]]]: part for part in parts if len(part)}


def _natural_order(label: str) -> tuple[float, str]:
    try:
        return np.nan_to_num(float(label), nan=np.inf), label
    except ValueError:
        return np.inf, label
