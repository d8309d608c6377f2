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
