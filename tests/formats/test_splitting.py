"""Record splitting, held to a byte-by-byte reading."""

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from dcc.formats.text.grid import Dialect, Lines, last_boundary

DIALECT = Dialect(ord(","), ord('"'))

PIECES = st.sampled_from([b'"', b'""', b",", b"\n", b"\r\n", b"a", b',"x",', b"b" * 61, b'"q\n"'])


def field_ends(data):
    ends, inside, field_start, at = [], False, True, 0
    while at < len(data):
        byte = data[at : at + 1]
        if inside and data[at : at + 2] == b'""':
            at += 1
        elif byte == b'"':
            inside = field_start and not inside
        elif byte in b",\n" and not inside:
            ends.append(at)
        field_start, at = ends[-1:] == [at], at + 1
    return ends


@settings(max_examples=400)
@given(st.lists(PIECES, max_size=25))
def test_fields_end_where_a_slow_reader_says(pieces):
    data = b"".join(pieces) + b"\n"
    assert np.flatnonzero(
        Lines(np.frombuffer(data, np.uint8), DIALECT).separators
    ).tolist() == field_ends(data)


@settings(max_examples=400)
@given(st.lists(st.sampled_from([b'"', b'"', b'""', b"a", b"\r", b"\r\r\n", b"\n"]), max_size=20))
def test_a_quoted_value_is_what_its_field_spells(pieces):
    lines = Lines(np.frombuffer(b"".join(pieces) + b"\n", np.uint8), DIALECT)
    assume(lines.quotes is None or not len(lines.quotes.unclosed))
    starts, stops = lines.grid(1).bounds(0)
    for start, stop, text in zip(starts, stops, lines.fields.text(starts, stops), strict=True):
        value = (text.as_py() or "").encode()
        assert bytes(lines.data[start:stop]) in (value, b'"' + value.replace(b'"', b'""') + b'"')


@settings(max_examples=25)
@given(st.lists(PIECES, max_size=6), st.lists(PIECES, max_size=12), st.sampled_from([b"x", b"y\n"]))
def test_a_block_is_cut_at_its_last_record(head, tail, filler):
    data = b"".join(head) + filler * 70_000 + b"".join(tail)
    breaks = [at for at in field_ends(data) if data[at] == 10]
    assert last_boundary(np.frombuffer(data, np.uint8), DIALECT) == (
        breaks[-1] + 1 if breaks else 0
    )
