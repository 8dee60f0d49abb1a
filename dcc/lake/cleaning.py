"""Applies a validated plan to the table that it was made from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from dcc.engine.pieces import overlay_of
from dcc.engine.results import Result
from dcc.errors import PlanError
from dcc.lake.session import Session
from dcc.lake.source import LakeSource
from dcc.lake.sql import quoted
from dcc.model import arrays, values
from dcc.model.arrays import Ints


def source_of(session: Session, result: Result) -> LakeSource:
    """The table that a result came from, if the result can be applied to it."""
    source = result.cleaned.source
    if (
        not isinstance(source, LakeSource)
        or source.session.catalog.address != session.catalog.address
    ):
        raise PlanError(
            "the result was not made from a table of this lake. Use `load` for other data."
        )
    if [(c.key, c.name) for c in result.cleaned.schema] != [
        (c.key, c.name) for c in source.columns
    ]:
        raise PlanError(
            "the rules rename, drop or add columns, but cleaning in place only changes cells and "
            "removes records. Load the cleaned data into a new table instead."
        )
    if "rowid" in map(str.lower, source.sql_types):
        raise PlanError(
            f"{source.table_name} has a column called rowid, which hides the lake's row ids. Rename it."
        )
    return source


def write_changes(session: Session, source: LakeSource, result: Result) -> None:
    source.require_unchanged(session)
    excluded: list[Ints] = []
    changed: dict[int, list[tuple[Ints, pa.Array]]] = {}
    for piece in result.cleaned.pieces():
        overlay, rowids = overlay_of(piece.edits), source.rowids[piece.first_row - 1 :]
        excluded.append(rowids[overlay.excluded])
        for key, (positions, text) in overlay.changed.items():
            kept = np.flatnonzero(~arrays.locate(overlay.excluded, positions)[1])
            changed.setdefault(key, []).append((rowids[positions[kept]], arrays.take(text, kept)))
    table = session.full(source.table_name)
    if len(gone := np.concatenate(excluded)):
        with session.lent(pa.table({"id": arrays.from_numpy(gone)})) as rows:
            session.rows(f"DELETE FROM {table} WHERE rowid IN (FROM {rows})")
    if changed:
        _update(session, source, changed)


def _update(
    session: Session, source: LakeSource, changed: Mapping[int, Sequence[tuple[Ints, pa.Array]]]
) -> None:
    """One statement for all columns, so that the change feed has one pair of images per record."""
    ids = np.unique(np.concatenate([rowids for parts in changed.values() for rowids, _ in parts]))
    patch, settings = {"id": arrays.from_numpy(ids)}, []
    for key, parts in changed.items():
        rowids, texts = zip(*parts, strict=True)
        places = np.searchsorted(ids, np.concatenate(rowids))
        new = values.from_text(pa.concat_arrays(texts), source.columns[key].storage)
        patch[f"new{key}"] = arrays.scatter(new, places, len(ids))
        patch[f"set{key}"] = arrays.from_numpy(np.bincount(places, minlength=len(ids)) > 0)
        name = quoted(source.arrow_schema.names[key])
        settings.append(
            f"{name} = CASE WHEN p.set{key} THEN cast_to_type(p.new{key}, t.{name}) ELSE t.{name} END"
        )
    with session.lent(pa.table(patch)) as rows:
        session.rows(
            f"UPDATE {session.full(source.table_name)} AS t SET {', '.join(settings)} "
            f"FROM {rows} p WHERE t.rowid = p.id"
        )
