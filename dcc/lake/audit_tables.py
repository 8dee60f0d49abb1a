"""The tables that dcc keeps in a lake's schema `dcc`, written in the commit that they describe."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import msgspec
import pyarrow as pa

from dcc.audit.run import Result
from dcc.engine import Dataset, cast_rows
from dcc.errors import InputError
from dcc.lake.session import Session, TableName
from dcc.model import arrays
from dcc.model.arrays import Ints
from dcc.model.values.casts import Cast

FORMAT_VERSION = 1
AUDIT, CLEANINGS, COMMITS = (TableName("dcc", name) for name in ("audit", "cleanings", "commits"))


class Cleaning(msgspec.Struct, frozen=True, kw_only=True):
    """A row of `dcc.cleanings`."""

    format_version: int
    table_name: str
    lake_snapshot: int | None
    # `load` or `clean`.
    command: str
    id_columns: list[str]
    columns: list[str]
    sensitive: list[str]
    # The rules of each job, as YAML.
    rules: list[str]


_TEXTS = pa.list_(arrays.TEXT)
_CLEANINGS = pa.schema(
    zip(
        Cleaning.__struct_fields__,
        [pa.int32(), arrays.TEXT, pa.int64(), arrays.TEXT, *[_TEXTS] * 4],
        strict=True,
    )
)


def append_to(session: Session, table: TableName, query: str, *parameters: object) -> None:
    target = session.qualified(table)
    session.create_schema(table.schema)
    session.rows(f"CREATE TABLE IF NOT EXISTS {target} AS {query} LIMIT 0", *parameters)
    session.rows(f"INSERT INTO {target} BY NAME {query}", *parameters)


def describe_commit(
    session: Session, author: str | None, message: str | None, extra_info: str | None
) -> None:
    """A plain DuckDB file has no snapshots to hold these, so it gets a table."""
    if session.versioned:
        query = "CALL ducklake_set_commit_message(?, ?, ?, extra_info => ?)"
        session.rows(query, session.alias, author, message, extra_info)
        return
    query = (
        f"SELECT {FORMAT_VERSION} AS format_version, now() AS commit_time, ?::VARCHAR AS author, "
        "?::VARCHAR AS commit_message, ?::VARCHAR AS commit_extra_info"
    )
    append_to(session, COMMITS, query, author, message, extra_info)


def _next_snapshot(session: Session) -> int | None:
    # Commits are never retried, so this one is the next snapshot or none.
    return None if (base := session.snapshot) is None else base + 1


def record(session: Session, table: TableName, result: Result, rowids: Ints | None) -> None:
    """Logs a cleaning. `rowids` holds the lake's id of each record, which a load does not know."""
    cleanings(session, table)  # Refuses a later format.
    dictionary = result.cleaned.dictionary
    first = result.outcomes[0].table.dictionary
    cleaning = Cleaning(
        format_version=FORMAT_VERSION,
        table_name=str(table),
        lake_snapshot=_next_snapshot(session),
        command="load" if rowids is None else "clean",
        id_columns=dictionary.id_names,
        columns=dictionary.names,
        sensitive=sorted({c.name for c in (*first, *dictionary) if c.key in dictionary.sensitive}),
        rules=[
            job.ruleset.to_yaml().decode(errors="replace")
            for job in dict.fromkeys(outcome.job for outcome in result.outcomes)
        ],
    )
    described = pa.Table.from_pylist([msgspec.structs.asdict(cleaning)], _CLEANINGS)
    with session.registered(described) as row:
        append_to(session, CLEANINGS, f"FROM {row}")
    _log(session, table, result.audit, rowids)


def record_casts(session: Session, table: TableName, casts: Sequence[Cast], data: Dataset) -> None:
    """Logs how the text of the data's columns was read."""
    if casts:
        _log(session, table, cast_rows(casts, data.history[-1] if data.history else None), None)


def _log(session: Session, table: TableName, audit: pa.Table, rowids: Ints | None) -> None:
    rows = arrays.single(audit["row"])
    places = arrays.from_numpy(arrays.to_numpy(rows) - 1, arrays.present(rows))
    known = (
        pa.nulls(len(rows), pa.int64())
        if rowids is None
        else arrays.from_numpy(rowids).take(places)
    )
    with session.registered(audit.add_column(0, "lake_rowid", known)) as log:
        query = f"SELECT ?::VARCHAR AS table_name, ?::BIGINT AS lake_snapshot, * FROM {log}"
        append_to(session, AUDIT, query, str(table), _next_snapshot(session))


def require_format(table: TableName, rows: Sequence[Mapping[str, object]]) -> None:
    if any(row.get("format_version") != FORMAT_VERSION for row in rows):
        raise InputError(
            f"{table} is not in format {FORMAT_VERSION}. If a later release wrote it, upgrade dcc.",
            "LAKE_VERSION",
        )


def cleanings(session: Session, table: TableName | None = None) -> list[Cleaning]:
    """The recorded cleanings of one table or of all, the latest last."""
    if CLEANINGS not in session.names("table"):
        return []
    rows = session.arrow(f"FROM {session.qualified(CLEANINGS)} ORDER BY lake_snapshot").to_pylist()
    require_format(CLEANINGS, rows)
    found = msgspec.convert(rows, list[Cleaning])
    return [c for c in found if table is None or c.table_name.lower() == str(table).lower()]
