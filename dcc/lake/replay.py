"""Finds a manifest's table again, in the lake that the user names."""

from __future__ import annotations

import os
from contextlib import closing
from typing import Any

from dcc.audit.manifests import Manifest
from dcc.errors import DccError, ReplayError
from dcc.lake.api import Lake
from dcc.lake.catalog import Catalog
from dcc.lake.session import Session
from dcc.lake.source import LakeSource
from dcc.lake.sql import Name


def reopen(manifest: Manifest, given: Any) -> Any:
    """A manifest holds only a table's name and a number: never a catalog, and never SQL."""
    locator = manifest.input.locator
    table, snapshot = Name.parse(locator.get("table", "")), locator.get("snapshot")
    if snapshot is not None and not (
        snapshot.isascii() and snapshot.isdigit() and len(snapshot) < 19
    ):
        raise ReplayError("the manifest's snapshot is not a number.", "MANIFEST_INVALID")
    number = None if snapshot is None else int(snapshot)
    if given is None:
        raise ReplayError(
            f"the run was made from the table {table} of a lake. Name its catalog, "
            "with --input or `data=`.",
            "INPUT_NOT_FOUND",
        )
    if isinstance(given, Lake):
        with given.session.reading() as session:
            return _pinned(session, table, number)
    if not isinstance(given, str | os.PathLike):
        return given
    try:
        session = Session(Catalog.parse(given), read_only=True)
    except DccError as error:
        raise ReplayError(error.message, error.code) from None
    with closing(session):
        return _pinned(session, table, number)


def _pinned(session: Session, table: Name, snapshot: int | None) -> LakeSource:
    if snapshot is None:
        return LakeSource(session, table, session.snapshot)
    session.require_snapshots(f"snapshot {snapshot}")
    with session.failing_as(f"cannot read {session.catalog.name}", kind=ReplayError):
        kept, latest = session.rows(
            "SELECT bool_or(snapshot_id = ?), max(snapshot_id) FROM ducklake_snapshots(?)",
            snapshot,
            session.alias,
        )[0]
    if snapshot > latest:
        raise ReplayError(
            f"{session.catalog.name} has not reached snapshot {snapshot}, "
            "so it is not the run's lake.",
            "INPUT_NOT_FOUND",
        )
    if not kept:
        raise ReplayError(
            f"snapshot {snapshot} of {session.catalog.name} has expired, so {table} can no longer "
            "be read as the run saw it.",
            "SNAPSHOT_EXPIRED",
        )
    return LakeSource(session, table, snapshot)
