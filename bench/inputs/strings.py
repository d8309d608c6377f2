"""Columns of text, and of lists of text, made from numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.inputs.keyed import Numbers


def numbered(prefix: str, numbers: Numbers) -> pa.Array:
    """Each number's digits, after the prefix."""
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def in_lists(values: pa.Array, lengths: Numbers) -> pa.Array:
    """The values in order, cut into lists of these lengths."""
    offsets = np.cumulative_sum(lengths, include_initial=True)
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values)
