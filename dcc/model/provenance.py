"""Where a dataset came from, and what was noticed while reading it."""

from __future__ import annotations

from typing import Literal

import msgspec

from dcc.model.options import ReadOptions


class Diagnostic(msgspec.Struct, frozen=True):
    """A decision that the reader made (`info`), or something odd about the table (`warn`)."""

    code: str
    message: str
    severity: Literal["info", "warn"] = "info"
    column: str | None = None

    def __str__(self) -> str:
        return self.message


class Provenance(msgspec.Struct, frozen=True, kw_only=True):
    """The identity of an input. Files have a `sha256`; tables in memory a `content_hash`."""

    kind: str
    format: str
    path: str | None = None
    sha256: str | None = None
    content_hash: str | None = None
    size: int | None = None
    options: ReadOptions = ReadOptions()
    # What a kind of source other than a file needs in order to be found again.
    locator: dict[str, str] = {}

    @property
    def digest(self) -> str:
        return self.sha256 or self.content_hash or ""
