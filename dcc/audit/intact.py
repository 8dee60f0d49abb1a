"""Keeps an altered table from being passed on as a run's own."""

from __future__ import annotations

from collections.abc import Iterable

from dcc.audit.manifests import Manifest
from dcc.errors import ReplayError
from dcc.runtime.output import file_sha256


def refuse_if_altered(manifest: Manifest, tables: Iterable[str]) -> None:
    if not manifest.files:
        raise ReplayError("this result was never written to a run folder.", "RUN_NOT_FOUND")
    for name in (manifest.tables[table].file for table in tables):
        path = manifest.path(name)
        if not path.is_file() or file_sha256(path) != manifest.files.get(name):
            raise ReplayError(
                f"{path} is missing or has been altered. Run `dcc verify`.", "RUN_DAMAGED"
            )
