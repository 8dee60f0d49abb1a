"""Files in gzip, zstd or zip. They are unpacked to a scratch file, which is then read as usual."""

from __future__ import annotations

import os
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple

import msgspec
import pyarrow as pa

from dcc.errors import InputError, suggest
from dcc.formats.base import Source, check_expansion, format_loss
from dcc.formats.blob import CHUNK, Blob
from dcc.formats.registry import data_format, is_workbook, open_plain
from dcc.model.options import ReadOptions

_PACKINGS = {b"\x1f\x8b\x08": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"PK\x03\x04": "zip"}


class Unpacked(NamedTuple):
    blob: Blob
    # Of a zip archive: the file that was taken, and those that were left.
    member: str | None = None
    others: Sequence[str] = ()


def open_blob(blob: Blob, options: ReadOptions) -> Source:
    """A packed file's cleaned file is not packed again, so that `diff` can compare it."""
    packing = _packing(blob)
    in_sheets = is_workbook(blob.name, options)
    is_archive = options.member or blob.name.lower().endswith(".zip")
    if packing is None or (packing == "zip" and in_sheets and not is_archive):
        return open_plain(blob, options)
    content, member, others = unpack(blob, options.member)
    source = open_plain(content, msgspec.structs.replace(options, member=None))
    source.origin, source.name = blob, blob.name
    source.options = msgspec.structs.replace(source.options, member=member)
    if listed := ", ".join(others[:10]) + ", ..." * (len(others) > 10):
        source.diagnostics += (format_loss(f"The archive's other files are left out: {listed}."),)
    return source


def _packing(blob: Blob) -> str | None:
    start = bytes(blob.read(0, 4))
    return next((kind for magic, kind in _PACKINGS.items() if start.startswith(magic)), None)


def unpack(blob: Blob, member: str | None = None) -> Unpacked:
    """What a packed file holds. Any other file is given back as it is."""
    if (packing := _packing(blob)) is None:
        return Unpacked(blob)
    if packing != "zip" and member:
        raise InputError("the read option `member` applies only to zip archives.", "OPTION")
    try:
        with blob.open() as file:
            if packing == "zip":
                return _unzip(blob, zipfile.ZipFile(file), member)
            stem, suffix = os.path.splitext(blob.name)
            name = stem if suffix.lower() in (".gz", ".gzip", ".zst", ".zstd") else blob.name
            return Unpacked(
                Blob.scratch(_chunks(pa.CompressedInputStream(file, packing), blob), name)
            )
    except (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        message = f"{blob.name} cannot be unpacked as {packing}: {error}."
        raise InputError(message, "INPUT_MALFORMED") from error


def _chunks(stream: IO[bytes], packed: Blob) -> Iterator[bytes]:
    size = 0
    while chunk := stream.read(CHUNK):
        check_expansion(size := size + len(chunk), packed)
        yield chunk
    packed.confirm_unchanged()


def _unzip(blob: Blob, archive: zipfile.ZipFile, member: str | None) -> Unpacked:
    files = {
        entry.filename: entry
        for entry in archive.infolist()
        if not entry.is_dir() and not os.path.basename(entry.filename).startswith(".")
    }
    if "[Content_Types].xml" in files or "mimetype" in files:
        message = f"{blob.name} is a workbook or another document, not an archive of data."
        raise InputError(f"{message} Correct its extension.", "INPUT_MALFORMED")
    if member is None:
        data = [name for name in files if data_format(name)] or list(files)
        if len(data) != 1:
            message = (
                f"{blob.name} holds {len(data):,} files. Name one in the read option `member`."
            )
            raise InputError(message, "OPTION", data[:25])
        member = data[0]
    if member not in files:
        hint = suggest(member, files, "files")
        raise InputError(f"{blob.name} holds no '{member}'. {hint}", "OPTION")
    entry = files.pop(member)
    check_expansion(entry.file_size, blob)
    if entry.flag_bits & 1:
        message = f"{blob.name} is protected by a password. Unpack it first."
        raise InputError(message, "INPUT_UNREADABLE")
    with archive.open(entry) as stream:
        content = Blob.scratch(_chunks(stream, blob), f"{blob.name}/{member}")
    return Unpacked(content, member, list(files))
