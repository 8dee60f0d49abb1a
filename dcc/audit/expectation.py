"""Holds a manifest to the hash that `run` printed: the only proof against a consistent forgery."""

from __future__ import annotations

import re

from dcc.audit.manifests import MANIFEST, Manifest
from dcc.audit.proofs import Problem
from dcc.errors import InputError


def unexpected(manifest: Manifest, expect: str | None) -> list[Problem]:
    if expect is None:
        return []
    if not re.fullmatch("[0-9a-f]{64}", expect := expect.strip().lower()):
        raise InputError(
            "the expected hash must be all 64 hex digits that `run` printed.", "OPTION"
        )
    if manifest.sha256 == expect:
        return []
    return [
        Problem(
            "manifest",
            f"{MANIFEST} has the hash {manifest.sha256}, not the expected {expect}.",
            MANIFEST,
        )
    ]
