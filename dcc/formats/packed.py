"""Files in gzip, zstd or zip. They are unpacked to a scratch file, which is then read as usual."""

from __future__ import annotations

import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import Any

import msgspec
import pyarrow as pa

from dcc.errors import InputError, suggest
from dcc.formats.base import FileSource, Partition, Source, Writer, check_expansion, format_loss
from dcc.formats.blob import CHUNK, Blob
from dcc.formats.registry import data_format, is_workbook, open_plain
from dcc.model.dictionary import Dictionary
from dcc.model.options import ReadOptions
from dcc.runtime.output import Sink
from dcc.runtime.store import Store

_PACKINGS = {b"\x1f\x8b\x08": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"PK\x03\x04": "zip"}


def open_blob(blob: Blob, options: ReadOptions) -> Source:
    packing = packing_of(blob)
    in_sheets = is_workbook(blob.name, options)
    is_archive = options.member or blob.name.lower().endswith(".zip")
    if packing is None or (packing == "zip" and in_sheets and not is_archive):
        return open_plain(blob, options)
    return PackedSource(blob, options, packing)


def packing_of(blob: Blob) -> str | None:
    start = bytes(blob.read(0, 4))
    return next((kind for magic, kind in _PACKINGS.items() if start.startswith(magic)), None)


class WrappingSource(Source):
    """A source that writes as another one does."""

    def _adopt(self, inner: Source) -> None:
        self.inner, self.columns, self.suffix = inner, inner.columns, inner.suffix
        self.elsewhere = inner.elsewhere
        self.spliced, self.slow_to_load = inner.spliced, inner.slow_to_load
        self.libraries, self.skips_empty_rows = inner.libraries, inner.skips_empty_rows

    def writer(self, sink: Sink, dictionary: Dictionary, timestamp: datetime) -> Writer:
        return self.inner.writer(sink, dictionary, timestamp)

    def typed_schema(self, dictionary: Dictionary) -> pa.Schema | None:
        return self.inner.typed_schema(dictionary)


class Unpacked:
    """A packed file's content as `blob`, a scratch file that lasts as long as this object."""

    def __init__(self, blob: Blob, packing: str, member: str | None = None) -> None:
        self.name, self._blob, self._scratch = blob.name, blob, Store()
        self.member, self.others = member, list[str]()
        if packing != "zip" and member:
            raise InputError("the read option `member` applies only to zip archives.", "OPTION")
        path, size = self._scratch.new_file(), 0
        with self._unpacking(packing) as stream, open(path, "wb") as copy:
            while chunk := stream.read(CHUNK):
                check_expansion(size := size + copy.write(chunk), blob)
        blob.confirm_unchanged()
        stem, suffix = os.path.splitext(blob.name)
        name = stem if suffix.lower() in (".gz", ".gzip", ".zst", ".zstd") else blob.name
        name = f"{blob.name}/{self.member}" if self.member else name
        self.blob = replace(Blob.at(path), name=name)

    @contextmanager
    def _unpacking(self, packing: str) -> Iterator[Any]:
        try:
            with self._blob.open() as file:
                if packing != "zip":
                    yield pa.CompressedInputStream(file, packing)
                    return
                with (
                    zipfile.ZipFile(file) as archive,
                    archive.open(self._choose(archive)) as member,
                ):
                    yield member
        except (
            OSError,
            EOFError,
            ValueError,
            RuntimeError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            message = f"{self.name} cannot be unpacked as {packing}: {error}."
            raise InputError(message, "INPUT_MALFORMED") from error

    def _choose(self, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
        files = {
            entry.filename: entry
            for entry in archive.infolist()
            if not entry.is_dir() and not os.path.basename(entry.filename).startswith(".")
        }
        if "[Content_Types].xml" in files or "mimetype" in files:
            message = f"{self.name} is a workbook or another document, not an archive of data."
            raise InputError(f"{message} Correct its extension.", "INPUT_MALFORMED")
        if self.member is None:
            data = [name for name in files if data_format(name)] or list(files)
            if len(data) != 1:
                raise InputError(
                    f"{self.name} holds {len(data):,} files. Name one in the read option `member`.",
                    "OPTION",
                    data[:25],
                )
            self.member = data[0]
        if self.member not in files:
            hint = suggest(self.member, files, "files")
            raise InputError(f"{self.name} holds no '{self.member}'. {hint}", "OPTION")
        self.others = [name for name in files if name != self.member]
        check_expansion(files[self.member].file_size, self._blob)
        if files[self.member].flag_bits & 1:
            message = f"{self.name} is protected by a password. Unpack it first."
            raise InputError(message, "INPUT_UNREADABLE")
        return files[self.member]


class PackedSource(WrappingSource, FileSource):
    """The cleaned file is not packed again, so that `diff` can compare it."""

    def __init__(self, blob: Blob, options: ReadOptions, packing: str) -> None:
        super().__init__(blob, options)
        self._unpacked = unpacked = Unpacked(blob, packing, options.member)
        self._adopt(open_plain(unpacked.blob, msgspec.structs.replace(options, member=None)))
        self.options = msgspec.structs.replace(self.inner.options, member=unpacked.member)
        self.diagnostics = self.inner.diagnostics
        if others := ", ".join(unpacked.others[:10]) + ", ..." * (len(unpacked.others) > 10):
            self.diagnostics += (format_loss(f"The archive's other files are left out: {others}."),)

    def partitions(self, chunk_size: int | None, store: Store) -> Iterator[Partition]:
        return self.inner.partitions(chunk_size, store)

    def reopen(self, options: ReadOptions) -> Source:
        return open_blob(self.blob, options)
