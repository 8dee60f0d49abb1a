"""The built-in steps. Each attempt is a process of its own, so that a timeout can end it."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path
from typing import Any

import msgspec

import dcc
from dcc.errors import DccError, RuleError, plural
from dcc.formats.blob import Blob
from dcc.model.display import printable, text_table
from dcc.pipelines.definition import expand_variables
from dcc.pipelines.steps import REQUEST_VARIABLE, Attempt, StepRequest
from dcc.reports.findings import findings_file
from dcc.runtime.output import file_sha256


def _publish(found: dcc.Findings | dcc.Result, **more: Any) -> Attempt:
    print(found)
    summary = found.summary
    outputs = {
        **{f"findings_{check.id}": check.findings for check in summary.checks},
        **found.metrics,
        "rows": summary.records,
        "findings": summary.findings,
        "outliers": sum(c.findings for c in summary.checks if c.type == "score_anomaly"),
        **more,
    }
    error = None if found.ok else f"{plural(summary.failing, 'finding')} of severity fail"
    return Attempt(outputs=outputs, error=error)


def _load(request: StepRequest, path: str) -> Attempt:
    original, draft = Blob.at(path), Path(f"{request.out}.copy")
    shutil.copyfile(path, draft)
    original.confirm_unchanged()
    # Kept by its hash, so that data which has not changed takes no more room.
    sha256 = file_sha256(draft)
    copy = Path(request.copies, sha256, Path(path).name)
    copy.parent.mkdir(parents=True, exist_ok=True)
    draft.chmod(os.stat(path).st_mode & 0o444)
    draft.replace(copy)
    rules = {"checks": [{"id": "all", "type": "metric", "of": "completeness", "min": 1}]}
    found = dcc.detect(copy, rules, **request.read)
    print(f"Loaded {plural(found.n_rows, 'row')} from {path}, SHA-256 {sha256}.")
    outputs: dict[str, Any] = {"path": str(copy), "sha256": sha256, "rows": found.n_rows}
    if (share := found.metrics.get("all")) is not None:
        outputs["completeness_pct"] = round(100 * share, 1)
    return Attempt(outputs=outputs)


def _data(request: StepRequest) -> str:
    return expand_variables(request.step.data) if request.step.data else str(request.data)


def _detect(request: StepRequest, rules: str) -> Attempt:
    with findings_file(path := f"{request.out}.findings.csv") as write:
        found = dcc.detect(_data(request), rules, **request.read)
        write(found)
    return _publish(found, findings_path=path)


def _clean(request: StepRequest, rules: str) -> Attempt:
    finished = dcc.run(_data(request), rules, request.out, **request.read)
    return _publish(
        finished,
        folder=request.out,
        path=str(Path(finished, finished.manifest.tables["cleaned"].file)),
        changed=finished.summary.statuses["changed"],
        excluded=finished.summary.excluded,
    )


def _monitor(request: StepRequest, name: str) -> Attempt:
    done = dcc.monitor.run_check(name, expand_variables(request.step.config or "config"))
    print(done)
    outputs = {status.lower(): count for status, count in done.counts.items()}
    outputs |= {"status": done.status, "snapshot_id": done.snapshot_id}
    outputs |= {"report": os.path.abspath(done.report_path)} if done.report_path else {}
    if (rows := done.snapshot.row["row_count"]) is not None:
        outputs["rows"] = rows
    if columns := rows and done.snapshot.columns.values():
        missing = sum(figures.missing for figures in columns)
        outputs["completeness_pct"] = round(100 * (1 - missing / (rows * len(columns))), 1)
    error = None if done.ok else f"{plural(done.counts['FAIL'], 'check')} failed"
    return Attempt(outputs=outputs, error=error)


def _lake(request: StepRequest, catalog: str) -> Attempt:
    with dcc.lake.attach(catalog, read_only=True) as lake:
        counts = {row["check"]: row["n_fail"] for row in lake.run_checks().to_pylist()}
    if not counts:
        raise RuleError("the lake has no checks, so nothing was checked.", "NO_CHECKS")
    print(text_table(["check", "failing rows"], list(counts.items())))
    failing = sum(map(bool, counts.values()))
    return Attempt(
        outputs={f"findings_{name}": count for name, count in counts.items()}
        | {"findings": sum(counts.values())},
        error=f"{plural(failing, 'check')} failed" if failing else None,
    )


_STEPS = {"load": _load, "detect": _detect, "clean": _clean, "monitor": _monitor, "lake": _lake}


def main() -> None:
    request = msgspec.json.decode(os.environ[REQUEST_VARIABLE], type=StepRequest)
    (kind,) = request.step.kinds
    try:
        subject = expand_variables(getattr(request.step, kind), secret=kind == "lake")
        attempt = _STEPS[kind](request, subject)
    except (DccError, OSError) as error:
        print(f"Error: {error}")
        attempt = Attempt(error=printable(str(error)))
    except KeyboardInterrupt:  # SIGTERM: the run knows why it sent that.
        sys.exit(1)
    Path(request.answer).write_bytes(msgspec.json.encode(attempt))
    sys.exit(attempt.error is not None)
