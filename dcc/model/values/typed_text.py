"""Between a typed column's values and their text."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dcc.model.arrays import (
    TEXT,
    Mask,
    encode,
    layout,
    number_text,
    only,
    present,
    to_mask,
    to_numpy,
)
from dcc.model.values.numbers import matching, without_exponent

# A duration reads as its seconds, whatever unit stores it.
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def is_text(kind: pa.DataType) -> bool:
    return bool(kind in (TEXT, pa.large_string(), pa.string_view()))


def has_views(kind: pa.DataType) -> bool:
    if kind.num_fields:
        return bool(workable(kind) != kind)
    return bool(pa.types.is_string_view(kind) or pa.types.is_binary_view(kind))


def workable(kind: pa.DataType, nested: bool = False) -> pa.DataType:
    """The type without the nested views and extensions that Arrow cannot select from or write."""
    if pa.types.is_dictionary(kind):
        if isinstance(kind.value_type, pa.BaseExtensionType):
            return kind.value_type
        return pa.dictionary(kind.index_type, workable(kind.value_type, True), kind.ordered)
    inner = [
        kind.field(n).with_type(workable(kind.field(n).type, True)) for n in range(kind.num_fields)
    ]
    if pa.types.is_struct(kind):
        return pa.struct(inner)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return (pa.list_ if pa.types.is_list(kind) else pa.large_list)(inner[0])
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(inner[0], kind.list_size)
    views = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return views[kind] if nested and kind in list(views) else kind


def plain(values: pa.Array) -> pa.Array:
    """`values` in a layout that every kernel takes: no dictionary and no views."""
    if pa.types.is_dictionary(values.type):
        return plain(values.dictionary).take(values.indices)
    if values.type == pa.binary_view():
        return values.cast(pa.binary())
    if values.type.num_fields and has_views(values.type):
        return values.cast(workable(values.type))
    return values.cast(TEXT) if values.type != TEXT and is_text(values.type) else values


def to_text(values: pa.Array) -> pa.Array:
    """The text of each value, the same as a person would have typed it. Empty text is null."""
    if values.type == TEXT:
        offsets = layout(values)[0]
        empty = offsets[1:] == offsets[:-1]
        return only(values, ~empty) if np.count_nonzero(empty & present(values)) else values
    if pa.types.is_floating(values.type):
        numbers = to_numpy(values)
        nan = np.isnan(numbers)
        text = number_text(numbers)
        return only(text.fill_null("NaN") if nan.any() else text, present(values))
    if pa.types.is_duration(values.type):
        ticks = values.view(pa.int64())
        return only(number_text(to_numpy(ticks) / _PER_SECOND[values.type.unit]), present(ticks))
    text = values.cast(TEXT)
    if pa.types.is_timestamp(values.type) or pa.types.is_time(values.type):
        return pc.replace_substring_regex(text, r"\.0+(Z|[+-]\d+)?$", r"\1")
    return text


def with_mark(text: pa.Array, comma: bool) -> pa.Array:
    """Numbers in the plain format, with a decimal comma if that is wanted."""
    return pc.replace_substring(text, ".", ",") if comma else text


def written(values: pa.Array, comma: bool = False) -> pa.Array:
    """The text of computed values. A number has no exponent and no trailing zeros."""
    text = to_text(values)
    if pa.types.is_decimal(values.type):
        text = pc.replace_substring_regex(without_exponent(text), r"\.0*$|(\.\d*[1-9])0+$", r"\1")
    elif pa.types.is_floating(values.type):
        text = without_exponent(text)
    else:
        return text
    return with_mark(text, comma)


def as_singles(text: pa.Array) -> pa.Array:
    """Each 32-bit float that is written with all its digits, as its shortest decimal."""
    doubles = only(text, matching(text, r"^-?\d+\.\d{7,}(e-\d{1,2})?$")).cast(pa.float64())
    singles = doubles.cast(pa.float32(), safe=False)
    return pc.if_else(pc.equal(singles, doubles).fill_null(False), to_text(singles), text)


def from_text(text: pa.Array, kind: pa.DataType) -> pa.Array:
    """The values that `text` stands for. Raises `ArrowInvalid` if the type cannot hold one."""
    if is_text(kind):
        return text
    if text.null_count == len(text):
        return pa.nulls(len(text), kind)
    if pa.types.is_null(kind):
        raise pa.ArrowInvalid("the column can hold no value")
    if pa.types.is_integer(kind):
        text = pc.replace_substring_regex(text, r"^\+?(.*?)(\.0*)?$", r"\1")
        if matching(text, "[xX]").any():
            raise pa.ArrowInvalid("hexadecimal is not an integer")
    if pa.types.is_time(kind):
        return pc.binary_join_element_wise("1970-01-01", text, " ").cast("timestamp[ns]").cast(kind)
    if pa.types.is_duration(kind):
        ticks = pc.multiply(text.cast(pa.float64()), _PER_SECOND[kind.unit])
        return (ticks if kind.unit == "s" else pc.round(ticks)).cast(pa.int64()).cast(kind)
    if pa.types.is_timestamp(kind) and kind.tz:
        # A bare date starts on the column's own clock. A time without a zone is in UTC.
        is_bare = matching(text, r"^\d+-\d+-\d+$")
        days = only(text, is_bare).cast(pa.timestamp(kind.unit))
        starts = pc.assume_timezone(days, kind.tz, ambiguous="earliest", nonexistent="latest")
        text = pc.replace_substring_regex(
            only(text, ~is_bare), r"^(\d+-\d+-\d+[ T][\d:.]+)$", r"\1Z"
        )
        return pc.coalesce(starts, text.cast(kind))
    values = text.cast(kind)
    if pa.types.is_floating(kind) and np.isinf(to_numpy(values)[present(values)]).any():
        raise pa.ArrowInvalid("the number is too large")
    return values


def unfit(text: pa.Array, field: pa.Field, kind: pa.DataType) -> Mask:
    """Which texts a typed column cannot hold. Stops after the first few distinct ones."""
    codes, distinct = encode(text)
    bad = np.zeros(len(distinct), bool) if field.nullable else ~to_mask(pc.is_valid(distinct))
    pending = [(0, len(distinct))]
    while pending and bad.sum() < 5:
        start, stop = pending.pop()
        try:
            from_text(distinct[start:stop], kind)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            if stop - start == 1:
                bad[start] = True
            else:
                pending += [((start + stop) // 2, stop), (start, (start + stop) // 2)]
    return bad[codes]
