"""Appends a dataset to a lake's table, and refuses any value that its column would alter."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa

from dcc.engine import Dataset
from dcc.errors import InputError, plural, suggest
from dcc.lake.session import Session, TableName, quoted
from dcc.model.dictionary import fold
from dcc.model.masking import quoted_value
from dcc.model.options import TypeName

_EXACT = re.compile(r"U?(?:TINY|SMALL|BIG|HUGE)INT|U?INTEGER|DECIMAL\(\d+,(\d+)\)")
# How text is read for a column of each type. Other types take what the text looks like.
_READ_AS: dict[str, TypeName] = {
    "VARCHAR": "text",
    "FLOAT": "number",
    "DOUBLE": "number",
    "DATE": "date",
    **dict.fromkeys(["TINYINT", "SMALLINT", "INTEGER", "BIGINT"], "integer"),
    **dict.fromkeys(["TIMESTAMP", "TIMESTAMP WITH TIME ZONE"], "datetime"),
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
    if given == "VARCHAR" and (exact := _EXACT.fullmatch(wanted)):
        return rf"{refused} OR regexp_matches({column}, '\.\d{{{exact[1] or 0}}}\d*[1-9]|[eE]-')"
    if "VARCHAR" in (given, wanted) or (given, wanted) == ("DOUBLE", "FLOAT"):
        return refused
    if given == "DOUBLE" and wanted.startswith("DECIMAL"):
        cast += "::VARCHAR"  # The direct way back is not correctly rounded.
    return f"{refused} OR TRY_CAST({cast} AS {given}) IS DISTINCT FROM {column}"


def _as_table_types(dataset: Dataset, table: TableName, wanted: list[str]) -> pa.Table:
    declared = (
        column.but(declared_type=column.declared_type or _READ_AS.get(kind))
        for column, kind in zip(dataset.dictionary, wanted, strict=True)
        if column.holds_text
    )
    # Ids are kept as text only where no table says what they are.
    dictionary = replace(dataset.dictionary.updated(declared), id_keys=())
    try:
        return replace(dataset, dictionary=dictionary).unlabelled
    except InputError as error:
        if error.code != "TYPE_MISMATCH":
            raise
        message = f"{dataset.source.name} does not fit {table}: {error}"
        raise InputError(message, error.code) from None


def append_rows(session: Session, table: TableName, dataset: Dataset, create: bool) -> list[str]:
    """Gives the table's columns that the dataset lacks, which take their defaults."""
    target = session.qualified(table)
    if create and table.folded not in session.names("table"):
        session.create_schema(table.schema)
        with session.registered(dataset.unlabelled) as rows:
            session.rows(f"CREATE TABLE {target} AS FROM {rows}")
        return []
    types = session.columns(target)
    names = _targets(dataset, table, types)
    typed = _as_table_types(dataset, table, [types[name] for name in names])
    with session.registered(typed.rename_columns(names)) as rows:
        problems = []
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
                problems.append(
                    f"column '{name}' is {types[name]}, "
                    f"which cannot hold {plural(count, 'value')}, such as {shown}."
                )
        if problems:
            raise InputError(
                f"{dataset.source.name} does not fit {table}. Clean it first, or widen the table:",
                "TYPE_MISMATCH",
                problems,
            )
        session.rows(f"INSERT INTO {target} BY NAME FROM {rows}")
    return [name for name in types if name not in names]
