"""Fills a run folder from a result."""

from __future__ import annotations

from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from dcc.audit.manifests import FORMAT_VERSION, MANIFEST, REPORT, Manifest, current_versions
from dcc.audit.outputs import converted_to, write_tables
from dcc.audit.recording import Copies, describe, saved_fits
from dcc.engine.results import Result, adopt_summary
from dcc.reports.run.page import prepare, render_report
from dcc.runtime.workers import Runtime


class Presentation(NamedTuple):
    """The choices that shape a run folder but not the cleaning."""

    lang: str
    out_format: str | None


def fill_folder(
    result: Result,
    draft: Path,
    final: Path,
    runtime: Runtime,
    presentation: Presentation,
    like: Manifest | None = None,
) -> Manifest:
    """Writes every file of a run into `draft`, which is to become `final`.

    A replay passes the original manifest as `like`, for what depends on how the input was named.
    """
    draft.mkdir()
    adopt_summary(result, runtime.call(attrgetter("summary"), result))
    page = runtime.beside(prepare, result, presentation.lang)
    version = like.format_version if like else FORMAT_VERSION
    converted = converted_to(presentation.out_format, result.cleaned, runtime, version)
    tables, files = write_tables(result, draft, runtime, converted, version)
    copies = Copies(draft)
    manifest = describe(result, tables, final, copies)
    manifest = replace(manifest, language=presentation.lang, output_format=presentation.out_format)
    if presentation.out_format:
        from dcc.formats.registry import target_for

        libraries = target_for(presentation.out_format).libraries
        losses = converted.losses if converted else ()
        manifest = replace(
            manifest,
            versions=manifest.versions | current_versions(*libraries),
            diagnostics=(*manifest.diagnostics, *losses),
        )
    if like is not None:
        found = replace(manifest.input, path=like.input.path, locator=like.input.locator)
        manifest = replace(manifest, input=found, diagnostics=like.diagnostics)
    for name, fit in saved_fits(result):
        copies.add(f"fits/{name}.json", fit)
    copies.add(REPORT, render_report(manifest, page.result()))
    manifest = replace(manifest, files=files | copies.files)
    (draft / MANIFEST).write_bytes(manifest.to_json())
    return manifest
