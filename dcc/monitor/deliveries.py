"""Which files are the deliveries, and how a config has them read."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple, TypeVar

from dcc.engine import Dataset, open_dataset
from dcc.errors import InputError, RuleError
from dcc.formats.blob import Blob
from dcc.formats.encoding import resolve_encoding
from dcc.formats.packed import unpack
from dcc.model.dictionary import Dictionary
from dcc.model.options import ReadOptions
from dcc.monitor.keys import DatasetKeys
from dcc.runtime.output import UNFINISHED

R = TypeVar("R")
_DOCUMENT = re.compile(
    r"(?i)^(readme|notes?)\b|\.(md|pdf|docx?|html?|log|ya?ml|json|md5|sha\d*|done|ok|bak|ini|db)$"
)
PACKED = (".gz", ".gzip", ".zst", ".zstd", ".zip")
_END = f"({'|'.join(map(re.escape, PACKED))})?$"
# In a folder, the first of these that any file has is the extension of a delivery.
_EXTENSIONS = {
    "csv": (rf"\.(csv|tsv|psv|tab){_END}", rf"\.(txt|dat){_END}", ""),
    "fwf": (rf"\.(fwf|dat|prn){_END}", rf"\.txt{_END}", ""),
}


class Deliveries(NamedTuple):
    current: Path
    previous: Path | None
    # Files of the folder that are newer than `current`, but no deliveries.
    passed_over: tuple[str, ...] = ()


def find_deliveries(keys: DatasetKeys) -> Deliveries:
    if keys.current_file:
        previous = Path(keys.previous_file) if keys.previous_file else None
        return Deliveries(Path(keys.current_file), previous)
    folder = Path(keys.folder or ".")
    try:
        files = [path for path in folder.iterdir() if path.is_file()]
        files.sort(key=lambda path: (path.stat().st_mtime_ns, path.name), reverse=True)
    except OSError as error:
        message = f"cannot list the folder {folder}: {error.strerror}."
        raise InputError(message, "INPUT_NOT_FOUND") from None
    fitting = [path for path in files if not UNFINISHED.search(path.name)]
    if keys.file_pattern:
        fitting = [path for path in fitting if fnmatch(path.name, keys.file_pattern)]
    else:
        fitting = [path for path in fitting if not _DOCUMENT.search(path.name)]
        kinds = (
            [path for path in fitting if re.search(extension, path.name.lower())]
            for extension in _EXTENSIONS[keys.format]
        )
        fitting = next(filter(None, kinds), [])
    if not fitting:
        message = f"there is no delivery in {folder}. `file_pattern` says which names count."
        raise InputError(message, "INPUT_NOT_FOUND")
    newer = tuple(path.name for path in files[: files.index(fitting[0])] if path.name[0] != ".")
    return Deliveries(fitting[0], fitting[1] if len(fitting) > 1 else None, newer)


def layout(keys: DatasetKeys) -> ReadOptions:
    """Where the cells of a delivery are."""
    encoding = "UTF-8" if re.fullmatch(r"(?i)(us-)?ascii", keys.encoding) else keys.encoding
    if keys.format == "csv":
        return ReadOptions(
            format="csv",
            encoding=encoding,
            delimiter=keys.delimiter,
            quote=keys.quote_char,
            skip=keys.csv_skip,
            names=keys.col_names or None,
        )
    widths = keys.fwf_widths or ()
    names = keys.fwf_col_names or tuple(f"X{place + 1}" for place in range(len(widths)))
    return ReadOptions(
        format="fwf", encoding=encoding, skip=keys.fwf_skip, widths=widths, names=names
    )


def _opened(path: Path, keys: DatasetKeys, encoding: str | None) -> Dataset:
    dataset = open_dataset(path, ReadOptions(encoding=encoding).over(layout(keys)))
    missing = keys.missing
    if isinstance(missing, dict):
        # A column that a delivery lacks is for the checks to report, not a reason to stop.
        missing = {
            n: codes for n, codes in missing.items() if matching_columns(dataset.dictionary, n)
        }
    return dataset.with_options(ReadOptions(missing=missing, decimal=keys.decimal))


@contextmanager
def plain_bytes(path: Path) -> Iterator[Blob]:
    """The delivery itself, or what it holds if it is compressed."""
    yield unpack(Blob.at(path)).blob


def _other_encodings(path: Path) -> Iterator[str]:
    try:
        with plain_bytes(path) as blob:
            guess = resolve_encoding(blob, None)[0]
    except InputError:
        guess = ""
    if guess.startswith(("cp125", "utf-")):
        yield guess
    yield "latin-1"


def read_delivery(
    path: Path, keys: DatasetKeys, work: Callable[[Dataset], R]
) -> tuple[R, str | None]:
    """`work` on the delivery, and the encoding that it took if the declared one does not fit."""
    others, encoding = _other_encodings(path), None
    while True:
        try:
            return work(_opened(path, keys, encoding)), encoding
        except InputError as error:
            if error.code != "ENCODING" or (encoding := next(others, None)) is None:
                raise


def matching_columns(dictionary: Dictionary, name: str) -> tuple[str, ...]:
    """The columns of a name, a span or a pattern; none if the header lacks them."""
    try:
        return tuple(dictionary.matches(name)) or dictionary.expand([name])
    except RuleError:
        return ()
