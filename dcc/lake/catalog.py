"""Where a lake's catalog is, and how to speak of it without its password."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import unquote

from dcc.errors import InputError
from dcc.model.cells import MASKED

Kind = Literal["duckdb", "sqlite", "postgres"]

# A password in a libpq string or in a URL. One with a stray space runs on to the next key.
_PASSWORDS = re.compile(
    r"password\s*=\s*('(?:\\.|[^'\\])*'(?!\S)|.+?(?=[\s&]+(?:host|hostaddr|port|dbname|user|ssl\w+)\s*=|$))"
    r"|://[^:/@]*:(.+)@",
    re.IGNORECASE | re.DOTALL,
)
_SQLITE_SUFFIXES = (".sqlite", ".sqlite3")


def without_passwords(text: str, address: str) -> str:
    """`text` without any password that `address` holds, or the pieces that a parser may quote."""
    secrets = set()
    for found in _PASSWORDS.finditer(address):
        password = found[1] or found[2]
        for spelling in (password, unquote(password), re.sub(r"\\(.)", r"\1", password)):
            secrets |= {spelling, *re.split(r"[\s@/'&=:?]+", spelling)}
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        # A short piece is also a part of ordinary words, which must stay readable.
        edge = len(secret) < 5
        text = re.sub(r"(?<!\w)" * edge + re.escape(secret) + r"(?!\w)" * edge, MASKED, text)
    return text


@dataclass(frozen=True)
class Catalog:
    kind: Kind
    # An absolute path, or PostgreSQL's connection string.
    address: str = field(repr=False)
    # For messages.
    name: str

    @classmethod
    def parse(cls, given: object) -> Catalog:
        """From a path, `sqlite:PATH`, `postgres:SETTINGS` or a URL; `ducklake:` may come first."""
        if not isinstance(given, str | os.PathLike):
            raise InputError(
                f"a catalog is a path or a connection string, not a {type(given).__name__}.",
                "INPUT_TYPE",
            )
        text = os.fspath(given).removeprefix("ducklake:")
        if server := re.match(r"postgres(ql)?:", text):
            address = text if text[server.end() :].startswith("//") else text[server.end() :]
            return cls("postgres", address, without_passwords(text, text))
        if _PASSWORDS.search(text) or "://" in text:
            raise InputError(
                "the catalog is not a local file, and a PostgreSQL catalog must start with "
                "`postgres:` or `postgresql://`.",
                "LAKE_NOT_FOUND",
            )
        path = os.path.expanduser(re.sub("^(sqlite|duckdb):", "", text))
        if os.path.isfile(path) and os.path.getsize(path):
            with open(path, "rb") as file:
                is_sqlite = file.read(15) == b"SQLite format 3"
        else:
            is_sqlite = text.startswith("sqlite:") or path.lower().endswith(_SQLITE_SUFFIXES)
        return cls("sqlite" if is_sqlite else "duckdb", os.path.abspath(path), path)

    @property
    def is_file(self) -> bool:
        return self.kind != "postgres"

    @property
    def extensions(self) -> tuple[str, ...]:
        return ("ducklake",) if self.kind == "duckdb" else ("ducklake", f"{self.kind}_scanner")

    @property
    def target(self) -> str:
        """What DuckDB's ATTACH takes."""
        return "ducklake:" + ("" if self.kind == "duckdb" else f"{self.kind}:") + self.address

    def redact(self, text: str) -> str:
        return without_passwords(text, self.address)
