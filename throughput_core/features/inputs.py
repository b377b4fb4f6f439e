"""The context fields that a model reads, and how they become numbers."""

from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa

from throughput_core.fields import FIELDS
from throughput_core.jit import Array
from throughput_core.samples import Samples, codes, has, numbers, texts

UNSEEN = -1


class Input(msgspec.Struct, frozen=True):
    name: str
    # For a text field, its values in training, the most common first: the forest then treats
    # an unseen value like the most common one.
    vocabulary: tuple[str, ...] | None = None
    is_lagged: bool = False  # The model sees its value at the series' previous sample.

    def encode(self, samples: Samples) -> Array:
        if self.vocabulary is None:
            is_text = has(samples, self.name) and pa.types.is_string(samples[self.name].type)
            return np.full(len(samples), np.nan) if is_text else numbers(samples, self.name)
        is_missing = np.asarray(texts(samples, self.name).is_null())
        return np.where(is_missing, np.nan, codes(samples, self.name, self.vocabulary, UNSEEN))


INPUTS_WITHOUT_MODEL = tuple(
    Input(f.name) for f in FIELDS.values() if f.is_input and f.kind == "number" and not f.is_lagged
)


def lagged_rows(inputs: Sequence[Input]) -> Array:
    return np.flatnonzero([each.is_lagged for each in inputs])
