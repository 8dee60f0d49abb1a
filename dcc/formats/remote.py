"""Input in object storage, named by a URI that `pyarrow.fs` understands."""

from __future__ import annotations

import os
import posixpath
import re
import shutil
from dataclasses import replace
from urllib.parse import unquote

import pyarrow as pa

from dcc.errors import InputError
from dcc.formats.base import Source
from dcc.formats.blob import Blob
from dcc.formats.registry import open_blob, open_source
from dcc.model.options import ReadOptions
from dcc.runtime.store import Store

_URI = re.compile(
    r"([a-zA-Z][a-zA-Z0-9+.-]+)://(?:([^?]*?:[^?]*|[^/?]*)@)?([^?]*)(?:\?(.*))?", re.DOTALL
)


def is_uri(location: object) -> bool:
    return isinstance(location, str) and bool(_URI.fullmatch(location))


def absolute(location: str | os.PathLike[str]) -> str:
    """A path or URI that means the same in another process."""
    return str(location) if is_uri(location) else os.path.abspath(location)


def public(uri: str) -> str:
    """The URI without its credentials and options: all that is ever stored or shown."""
    match = _URI.fullmatch(uri)
    return f"{match[1]}://{match[3]}" if match else uri


def _scrubbed(message: str, uri: str) -> str:
    match = _URI.fullmatch(uri)
    secrets = [*(match[2] or "").split(":"), *(match[4] or "").split("&")] if match else []
    message = message.replace(uri, public(uri))
    for secret in filter(None, secrets):
        message = message.replace(secret, "***").replace(unquote(secret), "***")
    return message


def open_remote(uri: str, options: ReadOptions) -> tuple[Source, Store]:
    """Downloads an object, or a folder of them, once; every pass then reads that same copy.

    The copy lasts as long as the Store.
    """
    from pyarrow import fs

    name, store, failure = public(uri), Store(), None
    try:
        filesystem, path = fs.FileSystem.from_uri(uri)
        kind = filesystem.get_file_info(path).type
        if kind == fs.FileType.NotFound:
            raise InputError(f"there is nothing at {name}. Check the URI.", "INPUT_NOT_FOUND")
        copy = store.new_file()
        members = [(path, copy)]
        if kind == fs.FileType.Directory:
            listed = filesystem.get_file_info(fs.FileSelector(path, recursive=True))
            inside = [(i.path, posixpath.relpath(i.path, path)) for i in listed if i.is_file]
            members = [
                (whole, os.path.join(copy, part))
                for whole, part in inside
                if not part.startswith("..")
            ]
            os.mkdir(copy)
        for remote, local in members:
            os.makedirs(os.path.dirname(local), exist_ok=True)
            with (
                filesystem.open_input_stream(remote, compression=None) as stream,
                open(local, "wb") as file,
            ):
                shutil.copyfileobj(stream, file, 16 << 20)
    except (pa.ArrowException, OSError, ValueError, ImportError) as error:
        failure = _scrubbed(str(error), uri)
    # Raised out here, so that the original error, which may quote the URI, is not attached.
    if failure is not None:
        raise InputError(f"cannot read {name}: {failure}", "INPUT_UNREADABLE")
    if os.path.isdir(copy):
        return open_source(copy, options), store
    return open_blob(replace(Blob.at(copy), name=name), options), store
