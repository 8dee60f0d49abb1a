"""Names and text, made safe to put in a statement."""

from __future__ import annotations

import re
from typing import NamedTuple

from dcc.errors import InputError

_PART = r'"(?:[^"]|"")+"|[^."]+'


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """For the statements that take no bound parameter."""
    return "'" + text.replace("'", "''") + "'"


class Name(NamedTuple):
    """A table or view, without the lake's alias, which differs from client to client."""

    schema: str
    name: str

    @classmethod
    def parse(cls, written: str, schema: str = "main") -> Name:
        """From `name` or `schema.name`. A part that holds a dot stands in double quotes."""
        found = isinstance(written, str) and re.fullmatch(rf"(?:({_PART})\.)?({_PART})", written)
        if not found or "\0" in written:
            raise InputError(
                f"{written!r} is not a name. Write `name` or `schema.name`, with double quotes "
                "around a part that holds a dot or a (doubled) quote.",
                "OPTION",
            )
        return cls(_unquoted(found[1]) if found[1] else schema, _unquoted(found[2]))

    @property
    def sql(self) -> str:
        return f"{quoted(self.schema)}.{quoted(self.name)}"

    @property
    def folded(self) -> Name:
        """DuckDB ignores letter case in names."""
        return Name(self.schema.lower(), self.name.lower())

    def __str__(self) -> str:
        return ".".join(quoted(part) if re.search('[."]', part) else part for part in self)


def _unquoted(part: str) -> str:
    return part[1:-1].replace('""', '"') if part.startswith('"') else part
