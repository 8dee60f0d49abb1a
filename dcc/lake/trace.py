"""A record's history across snapshots: the change feed, with the audit log's reasons."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from dcc.errors import InputError
from dcc.lake import audit_tables
from dcc.lake.session import Session, TableName
from dcc.lake.source import numbered, readable
from dcc.model import arrays
from dcc.model.dictionary import Column, Dictionary, fold
from dcc.model.display import printable, text_table
from dcc.model.keys import join_key, split_key, typed_part
from dcc.model.masking import shown
from dcc.model.values import typed_text

Event = dict[str, Any]
_REASON = ("check_id", "action", "method")
EVENTS = pa.schema(
    {
        "snapshot_id": pa.int64(),
        "snapshot_time": pa.timestamp("us", "UTC"),
        **dict.fromkeys(["author", "commit_message"], arrays.TEXT),
        "rowid": pa.int64(),
        **dict.fromkeys(["change", "variable", "old_value", "new_value", *_REASON], arrays.TEXT),
    }
)


@dataclass(frozen=True, repr=False)
class LakeTrace:
    """`changes` has a row per event: `insert`, `update`, `delete`, `flag`, or `before load`."""

    table: str
    record_id: str
    variable: str | None
    changes: pa.Table
    # The oldest snapshot that has not expired.
    since: int
    # The columns that some cleaning called sensitive, and whether the id is one.
    hidden: frozenset[str]
    hidden_id: bool

    def to_json(self) -> dict[str, Any]:
        """The history for showing, with sensitive values masked."""
        changes = self.changes.to_pylist()
        for change in changes:
            # An action's text may quote values of any column.
            secret = ["method"] if self.hidden else []
            if fold(change["variable"] or "") in self.hidden:
                secret += ["old_value", "new_value"]
            change.update({key: shown(change[key], True) for key in secret})
        record = shown(self.record_id, self.hidden_id)
        about = {"table": self.table, "record_id": record, "variable": self.variable}
        return about | {"since_snapshot": self.since, "changes": changes}

    def __repr__(self) -> str:
        history = self.to_json()
        subject = f"record {history['record_id']} of {self.table}"
        subject += f", column {self.variable}" if self.variable else ""
        rows = [
            [
                change["snapshot_id"],
                change["snapshot_time"] and f"{change['snapshot_time']:%Y-%m-%d %H:%M}",
                *(change[key] for key in ("change", "variable", "old_value", "new_value")),
                change["check_id"] and f"{change['check_id']}: {change['action']}",
                ": ".join(filter(None, [change["author"], change["commit_message"]])),
            ]
            for change in history["changes"]
        ]
        header = ["snapshot", "time (UTC)", "change", "column", "old", "new", "check", "commit"]
        lines = [f"History of {subject}:", text_table(header, rows, 40)]
        lines = lines if rows else [f"No snapshot changes {subject}."]
        lines += [f"Snapshots before {self.since} have expired."] if self.since else []
        return printable("\n".join(lines))


def trace_record(
    session: Session,
    table: TableName,
    record_id: object,
    variable: str | None,
    id_var: Sequence[str],
    sensitive: Sequence[str],
) -> LakeTrace:
    session.require_snapshots("a history")
    types = session.columns(session.qualified(table))
    if clash := {"rowid", "snapshot_id"} & set(map(str.lower, types)):
        raise InputError(f"{table} has a column called {min(clash)}, which hides the lake's own.")
    dictionary = Dictionary(
        tuple(Column(key=k, name=name) for k, name in enumerate(types)), len(types)
    )
    past = audit_tables.cleanings(session, table)
    id_var = id_var or next((c.id_columns for c in reversed(past) if c.id_columns), ())
    if not id_var:
        raise InputError("say which column identifies a record, with `id_var` or --id.", "OPTION")
    ids = [dictionary[dictionary.resolve(name)] for name in id_var]
    parts = _id_parts(record_id, len(ids))
    record = join_key(parts)
    variable = variable and dictionary.resolve(variable)

    query = "SELECT snapshot_id, snapshot_time, author, commit_message FROM ducklake_snapshots(?)"
    commits = {row["snapshot_id"]: row for row in session.arrow(query, session.alias).to_pylist()}
    feed, rowids = _change_feed(session, table, list(types.values()), ids, parts, min(commits))
    events = list(_events(feed, dictionary.names))
    named = [fold(column.name) for column in ids]
    loads = [
        c.lake_snapshot
        for c in past
        if c.command == "load" and list(map(fold, c.id_columns)) == named
    ]
    if past:
        logged = _audit_rows(session, table, rowids, record, loads)
        events = _with_reasons(events, logged, dictionary)
    rows = [
        commits.get(event["snapshot_id"], {}) | event
        for event in events
        if variable is None or event["variable"] in (None, variable)
    ]
    hidden = _sensitive_names(session, table, dictionary)
    hidden |= set(map(fold, dictionary.expand(sensitive)))
    changes = pa.Table.from_pylist(rows, EVENTS)
    hidden_id = not hidden.isdisjoint(named)
    return LakeTrace(str(table), record, variable, changes, min(commits), hidden, hidden_id)


def _id_parts(record_id: object, count: int) -> list[str]:
    if isinstance(record_id, list | tuple):
        parts = list(map(typed_part, record_id))
    elif count == 1:
        parts = [str(record_id)]
    else:
        parts = split_key(str(record_id))
    if len(parts) != count:
        raise InputError(
            f"the id has {count} columns: give a value for each, joined by |.", "OPTION"
        )
    return [part.strip() for part in parts]


def _change_feed(
    session: Session,
    table: TableName,
    types: Sequence[str],
    ids: Sequence[Column],
    parts: Sequence[str],
    since: int,
) -> tuple[pa.Table, list[int]]:
    """Every image of the rows that ever had this id, and the ids of those rows."""
    names = numbered(len(types))
    changes = f"ducklake_table_changes(?, ?, ?, ?, ?) AS f(snapshot_id, rowid, change, {names})"
    span = session.alias, *table, since, session.snapshot
    # A whole number in a column of fractions is written without its zeros.
    is_record = " AND ".join(
        f"c{c.key} = TRY_CAST(? AS DOUBLE)"
        if part and types[c.key].startswith(("DOUBLE", "FLOAT", "DECIMAL"))
        else f"coalesce(trim(c{c.key}::VARCHAR), '') = ?"
        for c, part in zip(ids, parts, strict=True)
    )
    query = (
        f"SELECT rowid FROM {changes} WHERE {is_record} UNION "
        f"SELECT rowid FROM {session.qualified(table, alias=f't({names})')} WHERE {is_record}"
    )
    rowids = [rowid for (rowid,) in session.rows(query, *span, *parts, *parts)]
    cells = ", ".join(readable(f"c{key}", kind) for key, kind in enumerate(types))
    query = (
        f"SELECT snapshot_id, rowid, change, {cells} FROM {changes} "
        "WHERE list_contains(?::BIGINT[], rowid) ORDER BY 1, 2, 3 DESC"
    )
    return session.arrow(query, *span, rowids), rowids


def _texts(column: pa.ChunkedArray) -> list[str | None]:
    """The values as the audit log writes them."""
    cells = arrays.single(column)
    if Column(key=0, name="", stored_as=pa.field("", cells.type)).readable:
        return list(typed_text.to_text(typed_text.plain(cells)).to_pylist())
    return [None if cell is None else str(cell) for cell in cells.to_pylist()]


def _events(feed: pa.Table, names: Sequence[str]) -> Iterator[Event]:
    heads = (column.to_pylist() for column in feed.columns[:3])
    before: Sequence[str | None] = ()
    for snapshot, rowid, change, *cells in zip(*heads, *map(_texts, feed.columns[3:]), strict=True):
        event = {"snapshot_id": snapshot, "rowid": rowid, "change": change.partition("_")[0]}
        if change == "update_preimage":
            before = cells
        elif change == "delete":
            yield event | {"variable": None}
        else:
            for key, (name, new) in enumerate(zip(names, cells, strict=True)):
                old = None if change == "insert" else before[key]
                if change == "insert" or old != new:
                    yield event | {"variable": name, "old_value": old, "new_value": new}


def _audit_rows(
    session: Session, table: TableName, rowids: list[int], record: str, loads: list[int | None]
) -> list[Event]:
    query = f"""
        SELECT lake_snapshot AS snapshot_id, lake_rowid AS rowid, variable, old_value, new_value,
            {", ".join(_REASON)}
        FROM {session.qualified(audit_tables.AUDIT)}
        WHERE lower(table_name) = lower(?) AND (list_contains(?::BIGINT[], lake_rowid)
            OR record_id = ? AND list_contains(?::BIGINT[], lake_snapshot))
        ORDER BY lake_snapshot, step, finding_id
    """
    return list(session.arrow(query, str(table), rowids, record, loads).to_pylist())


def _with_reasons(events: list[Event], logged: list[Event], dictionary: Dictionary) -> list[Event]:
    """The events with their reasons, and with what only the log knows."""
    # A table that was replaced uses its row ids again, so older entries are another record's.
    inserted = {e["rowid"]: e["snapshot_id"] for e in reversed(events) if e["change"] == "insert"}
    explained, added = set(), []
    for entry in logged:
        if entry["snapshot_id"] < inserted.get(entry["rowid"], 0):
            continue
        if entry["action"] == "exclude":
            entry["variable"] = None
        elif known := dictionary.matches(entry["variable"] or ""):
            entry["variable"] = known[0]
        if entry["rowid"] is None or entry["action"] == "flag":
            added.append(entry | {"change": "flag" if entry["action"] == "flag" else "before load"})
        elif same := [n for n, event in enumerate(events) if _is_about(entry, event, dictionary)]:
            # Several steps may have changed the cell in one commit, and each gets its line.
            explained.add(same[0])
            added.append(entry | {key: events[same[0]][key] for key in ("change", "variable")})
        else:
            added.append(entry | {"change": "update" if entry["variable"] else "delete"})
    rest = [event for number, event in enumerate(events) if number not in explained]
    return sorted([*added, *rest], key=lambda event: event["snapshot_id"])


def _is_about(entry: Event, event: Event, dictionary: Dictionary) -> bool:
    renamed = entry["variable"] is not None and entry["variable"] not in dictionary
    keys = ("old_value", "new_value") if renamed else ("variable",)
    return all(entry[key] == event.get(key) for key in ("snapshot_id", "rowid", *keys))


def _sensitive_names(session: Session, table: TableName, dictionary: Dictionary) -> frozenset[str]:
    """The folded names of the sensitive columns, also after the table or a column was renamed."""
    others = session.names("table").keys() - {table.folded}
    present, hidden = set(map(fold, dictionary.names)), set[str]()
    for cleaning in audit_tables.cleanings(session):
        if TableName.parse(cleaning.table_name).folded not in others:
            sensitive, then = set(map(fold, cleaning.sensitive)), set(map(fold, cleaning.columns))
            # Where a sensitive column is gone, any new name may be that column's.
            hidden |= sensitive | (present - then if (sensitive & then) - present else set())
    return frozenset(hidden)
