"""Appends a dataset to a lake's table, and refuses any value that its column would alter."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

import pyarrow as pa
from msgspec.structs import replace

from dcc.engine import Dataset, Destination, Typing, typed_table
from dcc.errors import InputError, plural, suggest
from dcc.lake import audit_tables, formats
from dcc.lake.session import Session, TableName, quoted
from dcc.model.dictionary import fold
from dcc.model.masking import quoted_value
from dcc.model.options import TypeName
from dcc.model.values.casts import UTC
from dcc.runtime.workers import current_runtime

_DECIMAL = re.compile(r"DECIMAL.*|U?HUGEINT|UBIGINT")
# What a column of each type declares. Any other type is left to read the text itself.
_READ_AS: dict[str, TypeName] = {
    "BOOLEAN": "boolean",
    "DATE": "date",
    **dict.fromkeys(["FLOAT", "DOUBLE", "DECIMAL"], "number"),
    **{
        f"{sign}{size}": "integer"
        for sign in ("", "U")
        for size in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT")
    },
    **{f"TIMESTAMP{unit}": "datetime" for unit in ("", "_S", "_MS", "_NS", " WITH TIME ZONE")},
}


def _targets(dataset: Dataset, table: TableName, types: Mapping[str, str]) -> list[str]:
    """The table's column for each of the dataset's, ignoring letter case and spaces."""
    folded = {fold(name): name for name in types}
    targets = [name if name in types else folded.get(fold(name), "") for name in dataset.columns]
    problems = [
        f"'{name}' goes to the same column as another."
        if target
        else f"the table has no column '{name}'. {suggest(name, types, 'columns')}"
        for name, target in zip(dataset.columns, targets, strict=True)
        if not target or targets.count(target) > 1
    ]
    if problems:
        raise InputError(f"{dataset.source.name} does not fit {table}:", "COLUMN_UNKNOWN", problems)
    return targets


def _lossy_cast(column: str, given: str, wanted: str) -> str:
    """A condition for the values that a cast would refuse, round or cut short."""
    cast = f"TRY_CAST({column} AS {wanted})"
    refused = f"({column} IS NOT NULL AND {cast} IS NULL)"
    if "VARCHAR" in (given, wanted):
        return refused
    # A binary fraction stands for its shortest decimal, which the direct way back does not give.
    direct, by_text = (
        f"TRY_CAST({back} AS {given}) IS DISTINCT FROM {column}"
        for back in (cast, f"{cast}::VARCHAR")
    )
    if (given, wanted) == ("DOUBLE", "FLOAT"):
        return f"{refused} OR ({direct} AND {by_text})"
    is_fraction = "DOUBLE" in (given, wanted) and "DECIMAL" in given + wanted
    return f"{refused} OR {by_text if is_fraction else direct}"


def _as_table_types(
    dataset: Dataset, table: TableName, wanted: list[str]
) -> tuple[pa.Table, Typing]:
    kinds = {
        c.name: kind for c, kind in zip(dataset.dictionary, wanted, strict=True) if c.holds_text
    }
    declared = (
        dataset.dictionary[name].but(declared_type=_READ_AS.get(kind.partition("(")[0], "text"))
        for name, kind in kinds.items()
    )
    destination = Destination(decimals={n for n, kind in kinds.items() if _DECIMAL.fullmatch(kind)})
    try:
        data = dataset.with_dictionary(dataset.dictionary.updated(declared))
        typed, typing = typed_table(data, destination, current_runtime())
    except InputError as error:
        if error.code != "TYPE_MISMATCH":
            raise
        message = f"{dataset.source.name} does not fit {table}: {error}"
        if any(option in dataset.options.given() for option in ("decimal", "date_format")):
            message += " A format that an earlier delivery showed holds until a read option says otherwise."
        raise InputError(message, error.code) from None
    _refuse(dataset, table, list(_bent(dataset, kinds, typing)))
    return typed, typing


def _bent(dataset: Dataset, kinds: Mapping[str, str], typing: Typing) -> Iterator[str]:
    """What the table's types would read, but not give back."""
    for name, kind in kinds.items():
        found = typing.surveys.get(name)
        if found and found.code and dataset.dictionary[name].declared_type in (None, "text"):
            yield (
                f"column '{name}' is {kind}, which would make a number of the code {found.code}. "
                "If it is one, say so under `types`."
            )
        if found and found.zones - {None, UTC} and kind != "TIMESTAMP WITH TIME ZONE":
            yield f"column '{name}' is {kind}, which would drop the offsets of its times."


def _refuse(dataset: Dataset, table: TableName, problems: list[str]) -> None:
    if problems:
        message = f"{dataset.source.name} does not fit {table}. Clean it first, or widen the table:"
        raise InputError(message, "TYPE_MISMATCH", problems)


def append_rows(session: Session, table: TableName, dataset: Dataset, create: bool) -> list[str]:
    """Logs how the text was read, too. Gives the table's columns that the dataset lacks."""
    target, types, names = session.qualified(table), dict[str, str](), dataset.columns
    if is_first := create and table.folded not in session.names("table"):
        session.create_schema(table.schema)
        typed, typing = typed_table(dataset, Destination(), current_runtime())
        with session.registered(typed) as rows:
            session.rows(f"CREATE TABLE {target} AS FROM {rows}")
    else:
        is_first, types = session.is_empty(table), session.columns(target)
        names = _targets(dataset, table, types)
        typed, typing = _as_table_types(dataset, table, [types[name] for name in names])
        with session.registered(typed.rename_columns(names)) as rows:
            _refuse(dataset, table, list(_misfits(session, rows, dataset, types)))
            session.rows(f"INSERT INTO {target} BY NAME FROM {rows}")
    formats.remember(
        session, table, formats.shown_formats(dataset, typing.casts.values()), is_first
    )
    stored = dict(zip(dataset.columns, names, strict=True))
    casts = [replace(cast, column=stored[name]) for name, cast in typing.casts.items()]
    audit_tables.record_casts(session, table, casts, dataset)
    return [name for name in types if name not in names]


def _misfits(
    session: Session, rows: str, dataset: Dataset, types: Mapping[str, str]
) -> Iterator[str]:
    for own, (name, given) in zip(dataset.columns, session.columns(rows).items(), strict=True):
        if given == types[name]:
            continue
        column = quoted(name)
        count, example = session.rows(
            f"SELECT count(*), min({column}::VARCHAR) FROM {rows} "
            f"WHERE {_lossy_cast(column, given, types[name])}"
        )[0]
        if count:
            shown = quoted_value(example, dataset.dictionary.is_sensitive([own]))
            yield (
                f"column '{name}' is {types[name]}, "
                f"which cannot hold {plural(count, 'value')}, such as {shown}."
            )
