"""The other ways in which Arrow holds the same values, as files and frames do."""

import pyarrow as pa


def sliced(array):
    """With other values before the first."""
    return pa.concat_arrays([array.slice(len(array) - 1), array]).slice(1)


def views(array):
    kinds = {pa.string(): pa.string_view(), pa.binary(): pa.binary_view()}
    return array.cast(kinds[array.type]) if array.type in kinds else array


def large(array):
    if pa.types.is_list(array.type):
        return array.cast(pa.large_list(array.type.value_field))
    kinds = {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}
    return array.cast(kinds[array.type]) if array.type in kinds else array


def dictionary(array):
    return array.dictionary_encode() if array.type == pa.string() else array


def from_parquet(array):
    """Parquet gives a list's items another name, and may rule out NULLs among them."""
    if not pa.types.is_list(array.type):
        return array
    item = pa.field("element", array.type.value_type, array.values.null_count > 0)
    return array.cast(pa.list_(item))


def masked(array):
    """With items under each NULL list, as a list of a fixed size has."""
    if not pa.types.is_list(array.type) or len(array.values) == 0:
        return array
    lengths = array.value_lengths().to_pylist()
    longest = lengths.index(max(length or 0 for length in lengths))
    filled = array.take(
        [longest if n is None else row for row, n in enumerate(lengths)]
    )
    return pa.ListArray.from_arrays(filled.offsets, filled.values, mask=array.is_null())
