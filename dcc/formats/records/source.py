"""A JSON array of records, or JSON Lines, as a source.

Any record may bring a new key, so opening reads the whole file once, a block at a time.
"""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from dcc.errors import InputError
from dcc.formats.base import (
    MAX_RECORD,
    Partition,
    Rendered,
    Source,
    Writer,
    check_width,
    file_provenance,
    refuse_options,
)
from dcc.formats.blob import CHUNK, Blob, Span
from dcc.formats.delimited.quotes import LF
from dcc.formats.delimited.sniff import BOM
from dcc.formats.encoding import UTF8, resolve_encoding, to_utf8, transcode
from dcc.formats.records.members import QUOTE, Members, column_name, record_ends
from dcc.formats.records.splice import splice, whole_records
from dcc.model import arrays
from dcc.model.arrays import Bytes
from dcc.model.batch import Block, Overlay
from dcc.model.lazy import lazy
from dcc.model.options import ReadOptions
from dcc.model.provenance import Diagnostic, Provenance
from dcc.model.schema import Column, Schema
from dcc.model.spelling import PLAIN
from dcc.runtime.output import Sink
from dcc.runtime.store import Store

_BETWEEN = b", \t\r\n"
_START = re.compile(rb"(?:%s)?\s*(\[\s*)?" % BOM)
# Python writes these, though JSON has none. The check sees a number of the same length instead.
_NOT_FINITE = re.compile(rb"(?<=[:,\[ ])(NaN|-?Infinity)(?=\s*[,\]}])")
_SAMPLE_RECORDS = 1000


@dataclass(frozen=True)
class JsonPartition(Partition):
    span: Span
    columns: tuple[Column, ...]

    def _members(self) -> Members:
        return Members(self.span.read(), {column.name: column.key for column in self.columns})

    def load(self) -> Block:
        members, blob = self._members(), self.span.blob
        if (twice := members.repeated()) is not None:
            line = blob.line_at(self.span.offset + int(members.colons[twice]), LF)
            name = self.columns[members.keys[twice]].name
            message = f"{blob.name}, line {line}: the record has the key '{name}' twice."
            raise InputError(f"{message} Remove or rename one.", "INPUT_MALFORMED")
        return members

    def render(self, schema: Schema, overlay: Overlay) -> Rendered:
        members = self._members()
        gone = arrays.spans(members.data, *whole_records(members, overlay.excluded))
        return Rendered(splice(members, self.columns, schema, overlay), arrays.content(gone))


class JsonSource(Source):
    spliced = True

    def __init__(self, blob: Blob, options: ReadOptions) -> None:
        refuse_options(options, "JSON", "encoding", "names")
        self.name, self._file, self._text = blob.name, blob, blob
        self.suffix = os.path.splitext(blob.name)[1].lower() or ".json"
        self._encoding = UTF8
        if options.encoding or 0 in blob.read(0, 4):
            self._encoding = resolve_encoding(blob, options.encoding)[0]
        if not self._encoding.startswith("utf"):
            message = f"JSON is UTF-8, UTF-16 or UTF-32, and {blob.name} is {self._encoding}."
            raise InputError(f"{message} Save it as UTF-8.", "ENCODING")
        if self._encoding != UTF8:
            self._scratch = Store()
            self._text = transcode(blob, self._encoding, self._scratch.new_file())
        self._find_ends()
        self._keys = dict.fromkeys(options.names or ())
        self._spans = list(self._checked_blocks())
        if not self._keys:
            raise InputError(f"{self.name} has no records with keys.", "INPUT_EMPTY")
        self.columns = self._described()
        found = ReadOptions(format="json" if self._is_array else "jsonl", encoding=self._encoding)
        self.options = found.over(options)
        layout = "a JSON array of records" if self._is_array else "JSON Lines"
        self.diagnostics = (Diagnostic("LAYOUT", f"Read as {layout} in {self._encoding}."),)

    def _find_ends(self) -> None:
        text = self._text
        start = _START.match(bytes(text.read(0, 1 << 16)))
        assert start is not None  # Each part of the pattern is optional.
        self._head, self._is_array, self._tail = start[0], bool(start[1]), b""
        if self._is_array:
            last = bytes(text.read(max(len(self._head), text.size - (1 << 16)), 1 << 16))
            if not last.rstrip().endswith(b"]"):
                raise self._malformed(text.size, "the array of records does not close")
            self._tail = last[len(last.rstrip()[:-1].rstrip()) :]

    def _malformed(self, offset: int, reason: str) -> InputError:
        return InputError(
            f"{self.name}, line {self._text.line_at(offset, LF)}: {reason}. dcc reads an array "
            "of objects, or one object on each line.",
            "INPUT_MALFORMED",
        )

    def _blocks(self) -> Iterator[tuple[int, Bytes]]:
        """Whole records, each with the comma and spaces that follow it."""
        offset, stop, length = len(self._head), self._text.size - len(self._tail), CHUNK
        while offset < stop:
            data = self._text.read(offset, min(length, stop - offset))
            is_last = offset + len(data) == stop and len(data) <= MAX_RECORD
            if cut := len(data) if is_last else self._last_start(data):
                yield offset, data[:cut]
                offset, length = offset + cut, CHUNK
            elif length > MAX_RECORD:
                raise InputError(
                    f"{self.name}, line {self._text.line_at(offset, LF)}: the record that starts "
                    f"here passes the limit of {MAX_RECORD >> 20} MB.",
                    "RECORD_TOO_LARGE",
                )
            else:
                length = min(2 * length, MAX_RECORD + 1)

    def _last_start(self, data: Bytes) -> int:
        if not self._is_array and (cut := bytes(data).rfind(b"}\n{")) > 0:
            return cut + 2
        for end in record_ends(data)[:-3:-1]:
            if rest := bytes(data[end:]).lstrip(_BETWEEN):
                return len(data) - len(rest)
        return 0

    def _checked_blocks(self) -> Iterator[Span]:
        """Refuses what is not valid JSON, and collects the keys."""
        known = self._decoder(_record_type(list(self._keys)))
        for offset, data in self._blocks():
            try:
                text = bytes(to_utf8(data, UTF8))
            except UnicodeDecodeError as error:
                line = self._text.line_at(offset + error.start, LF)
                message = f"{self.name}, line {line}: these bytes are not UTF-8, as JSON's must be."
                raise InputError(f"{message} Save the file as UTF-8.", "ENCODING") from None
            if self._is_array:
                text = text.rstrip()
                if offset + len(data) < self._text.size - len(self._tail):
                    if not text.endswith(b","):
                        raise self._malformed(offset + len(text), "a comma is missing")
                    text = text[:-1]
            if not self._keys:  # The first record nearly always has every key.
                first = record_ends(data[: 1 << 16])[:1]
                self._learn(text[: first[0]] if len(first) else text, offset)
                known = self._decoder(_record_type(list(self._keys)))
            try:
                known(text)
            except msgspec.DecodeError:
                self._learn(text, offset)
                known = self._decoder(_record_type(list(self._keys)))
            yield self._text.span(offset, data)
        self._text.confirm_unchanged()

    def _decoder(self, record: Any) -> Callable[[bytes], Any]:
        if not self._is_array:
            return msgspec.json.Decoder(record).decode_lines
        decode = msgspec.json.Decoder(list[record]).decode
        return lambda text: decode(b"[%s]" % text)

    def _learn(self, text: bytes, offset: int) -> None:
        text = _NOT_FINITE.sub(lambda match: b"1" * len(match[0]), text)
        try:
            records = self._decoder(dict[str, msgspec.Raw])(text)
        except msgspec.ValidationError:
            odd = re.search(rb"(?m)^\s*[^{\s]", text) if not self._is_array else None
            raise self._malformed(
                offset + (odd.end() if odd else 0), "a record is no object"
            ) from None
        except (msgspec.DecodeError, RecursionError) as error:
            byte = re.search(r" \(byte (\d+)\)", str(error))
            reason = str(error).replace(byte[0], "") if byte else str(error)
            at = max(0, int(byte[1]) - 1) if byte else len(text.rstrip())
            raise self._malformed(offset + at, reason) from None
        self._keys |= dict.fromkeys(chain.from_iterable(records))
        check_width(len(self._keys), self.name)

    def _described(self) -> tuple[Column, ...]:
        """The columns, with what the first records say about the types of their values."""
        keys = {name: key for key, name in enumerate(dict.fromkeys(map(column_name, self._keys)))}
        data = self._spans[0].read() if self._spans else np.empty(0, np.uint8)
        ends = record_ends(data[: 1 << 18])[:_SAMPLE_RECORDS]
        members = Members(data[: ends[-1]] if len(ends) else data, keys)
        columns = []
        for name, key in keys.items():
            found = set(bytes(members.data[members.bounds(members.of(key))[0]])) - {ord("n")}
            column = Column(key=key, name=name)
            if found & set(b"[{"):
                column = column.but(held_as="json")
            elif found == {QUOTE}:
                column = column.but(held_as="string")
            elif found:
                column = column.but(locale="machine", decimal=PLAIN)
            columns.append(column)
        wrapped = [c.name for c in columns if c.held_as == "json"]
        if wrapped and not self._is_array and self.suffix == ".json" and self._is_one(members):
            raise self._malformed(0, f"the file is one object, with its data under '{wrapped[0]}'")
        return tuple(columns)

    def _is_one(self, members: Members) -> bool:
        return (
            members.size == len(self._spans) == 1 and len(record_ends(self._spans[0].read())) == 1
        )

    def partitions(self, chunk_size: int | None, store: Store) -> Iterator[Partition]:
        for span in self._spans or [self._text.span(0, np.empty(0, np.uint8))]:
            if not chunk_size or not span.length:
                yield JsonPartition(span, self.columns)
                continue
            data = span.read()
            starts = Members(data, {}).opens[chunk_size::chunk_size]
            for start, piece in zip([0, *starts.tolist()], np.split(data, starts), strict=True):
                yield JsonPartition(self._text.span(span.offset + start, piece), self.columns)
        self.provenance()

    @lazy
    def _sha256(self) -> str:
        return self._file.sha256()

    def provenance(self) -> Provenance:
        return file_provenance(self._file, self._sha256, self.options)

    def reopen(self, options: ReadOptions) -> Source:
        return JsonSource(self._file, options)

    def writer(self, sink: Sink, schema: Schema, timestamp: datetime) -> Writer:
        return JsonWriter(sink, self._head, self._tail, self._encoding)


def _record_type(keys: Sequence[str]) -> Any:
    """A type that takes records with these keys only, and builds nothing of their values."""
    fields = {f"f{place}": key for place, key in enumerate(keys)}
    with suppress(ValueError):  # msgspec takes no key that needs an escape.
        return msgspec.defstruct(
            "Record",
            [(field, msgspec.Raw, None) for field in fields],
            rename=fields,
            forbid_unknown_fields=True,
            gc=False,
        )
    return _record_type([])


class JsonWriter:
    """Takes records that are each followed by their separator. An array has a `tail`."""

    def __init__(self, sink: Sink, head: bytes, tail: bytes, encoding: str = UTF8) -> None:
        self._sink, self._tail, self._encoding = sink, tail, encoding
        self._held = b""
        self._emit(head)

    def _emit(self, data: bytes) -> None:
        if self._encoding != UTF8:
            data = codecs.decode(data).encode(self._encoding)
        self._sink.write(data)

    def write(self, part: Bytes) -> None:
        data = bytes(part)
        if not self._tail:
            self._emit(data)
        elif records := data.rstrip(_BETWEEN):
            self._emit(self._held)
            self._emit(records)
            self._held = data[len(records) :]

    def close(self) -> str:
        self._emit(self._tail)
        return self._sink.sha256
