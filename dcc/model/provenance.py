"""Where a dataset came from, and what was noticed while reading it."""

from __future__ import annotations

import hashlib
from typing import Any, ClassVar, Literal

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


class SideFile:
    """Read once, when the rules load, so that what is hashed is what is used.

    `name` is its path from the folder of the rule file that was loaded.
    """

    json_schema: ClassVar[dict[str, Any]] = {"type": "string"}

    def __init__(self, name: str, data: bytes) -> None:
        self.name, self.data = name, data
        self.sha256 = hashlib.sha256(data).hexdigest()

    def to_rule(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SideFile) and (other.name, other.sha256) == (
            self.name,
            self.sha256,
        )

    def __hash__(self) -> int:
        return hash(self.sha256)

    def __repr__(self) -> str:
        return f"SideFile({self.name!r})"
