"""The HTML report of a run."""

from __future__ import annotations

import os
from pathlib import Path

from dcc.audit import recording
from dcc.audit.manifests import Manifest
from dcc.engine.results import Result
from dcc.reports import html
from dcc.reports.model import build_report
from dcc.runtime.output import staged


def render_report(result: Result, manifest: Manifest) -> bytes:
    return html.render("run.html", report=build_report(result, manifest))


def report(result: Result, path: str | os.PathLike[str] = "report.html") -> Path:
    """Write a self-contained HTML report of a result. An existing file is never replaced."""
    with staged(path) as draft:
        draft.write_bytes(render_report(result, recording.manifest(result)))
    return Path(path)
