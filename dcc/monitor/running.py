"""One run: validate, check, clean, store a snapshot and report."""

from __future__ import annotations

import os
import runpy
import traceback
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import msgspec
import pyarrow as pa

from dcc import history
from dcc.engine import run_time
from dcc.errors import DccWarning, InputError, PlanError, RuleError, plural
from dcc.formats.blob import Blob
from dcc.history import Row
from dcc.model.display import printable, text_table
from dcc.model.findings import FINDINGS_SCHEMA, concatenated
from dcc.model.lazy import lazy
from dcc.monitor import pages, snapshots
from dcc.monitor.checks import (
    ColumnChanges,
    against_schema,
    change_checks,
    encoding_check,
    quality_checks,
)
from dcc.monitor.config import Config, Folder, Validation, refuse_errors, validate
from dcc.monitor.deliveries import find_deliveries, read_delivery
from dcc.monitor.results import (
    RESULTS,
    STATUSES,
    CheckResult,
    CheckVerdict,
    ResultStatus,
    finding_tables,
    verdict,
    when,
)
from dcc.monitor.scan import Delivery, profile, scan
from dcc.monitor.snapshots import DeliverySnapshot, RepairRate
from dcc.ruleset.model import Ruleset
from dcc.runtime.workers import Progress, Runtime

_RESULTS_SHOWN = 25
# These say nothing about the delivery, so they stop the run instead of failing it.
_NOT_THE_FILE = ("INPUT_NOT_FOUND", "INPUT_UNREADABLE", "INPUT_CHANGED", "OUTPUT_FAILED")


@dataclass(frozen=True, eq=False, repr=False)
class MonitorRun:
    """What a run found. It has been stored as the snapshot `snapshot_id`."""

    snapshot: DeliverySnapshot
    verdicts: Sequence[CheckVerdict]
    report_path: Path | None = None

    @property
    def snapshot_id(self) -> int:
        return self.snapshot.id

    @property
    def status(self) -> ResultStatus:
        """The worst status of any result."""
        status: ResultStatus = self.snapshot.row["overall_status"]
        return status

    @property
    def ok(self) -> bool:
        return self.status != "FAIL"

    @property
    def counts(self) -> dict[ResultStatus, int]:
        return {status: self.snapshot.row[f"check_{status.lower()}_count"] for status in STATUSES}

    @property
    def clean_folder(self) -> Path | None:
        """The run folder, if the config has `clean` and the delivery could be cleaned."""
        return Path(folder) if (folder := self.snapshot.row["clean_folder"]) else None

    @lazy
    def results(self) -> pa.Table:
        return pa.Table.from_pylist([found.result.as_row() for found in self.verdicts], RESULTS)

    def finding_tables(self) -> Iterator[pa.Table]:
        """`findings`, in tables of bounded size."""
        return finding_tables(self.verdicts)

    @lazy
    def findings(self) -> pa.Table:
        """Every row that made a check fail or warn, with its value unless sensitive."""
        return concatenated(self.finding_tables(), FINDINGS_SCHEMA)

    def __repr__(self) -> str:
        row, counts = self.snapshot.row, self.counts
        lines = [
            f"{self.status}: {row['dataset_name']}, {row['file_name']}. {counts['PASS']:,} passed, "
            f"{counts['WARN']:,} warned, {counts['FAIL']:,} failed."
        ]
        bad = [
            [result.status, result.check_id, result.column, result.message]
            for status in ("FAIL", "WARN")
            for result, _, _ in self.verdicts
            if result.status == status
        ]
        if bad:
            header = ["status", "check", "column", "message"]
            lines += ["", text_table(header, bad[:_RESULTS_SHOWN], 160)]
        if len(bad) > _RESULTS_SHOWN:
            lines.append(f"... and {len(bad) - _RESULTS_SHOWN:,} more.")
        lines += ["", f"Stored as snapshot {self.snapshot_id}."]
        lines += [f"The cleaned data is in {self.clean_folder}."] if self.clean_folder else []
        lines += [f"The report is {self.report_path}."] if self.report_path else []
        return printable("\n".join(lines))


def _read(
    path: Path, config: Config, runtime: Runtime, with_rows: bool
) -> tuple[Delivery | None, CheckVerdict]:
    """The delivery with the verdict on its encoding; or None, with the reason."""
    try:
        scanned, instead = read_delivery(
            path, config.keys, lambda data: scan(data, runtime, with_rows)
        )
    except InputError as error:
        if error.code in _NOT_THE_FILE:
            raise
        return None, verdict("QC-17", None, "FAIL", str(error), error.code)
    return profile(scanned, config), encoding_check(config.keys, instead)


def _row(
    path: Path, new: Delivery | None, old: Delivery | None, verdicts: list[CheckVerdict]
) -> Row:
    counts = Counter(found.result.status for found in verdicts)
    row: Row = {
        "file_name": printable(path.name),
        "file_sha256": new.scan.dataset.provenance.digest if new else Blob.at(path).sha256,
        "row_count": new.rows if new else None,
        "col_count": len(new.columns) if new else None,
        **{f"check_{status.lower()}_count": counts[status] for status in STATUSES},
        "overall_status": next(status for status in STATUSES if counts[status]),
        "comparison_mode": "comparison" if old else "single",
    }
    names: dict[str, list[str]] = {}
    if new:
        names["new_cols_vs_schema"], names["missing_cols_vs_schema"] = against_schema(new)
    if new and old:
        keys = (f"{what}_cols_vs_previous" for what in ("new", "missing", "type_changed"))
        names.update(zip(keys, ColumnChanges.of(old.stats, new.stats), strict=True))
    return row | {key: ",".join(listed) or None for key, listed in names.items()}


def _report(run: MonitorRun, config: Config, old: Delivery | None, now: datetime) -> Path | None:
    path = pages.report_path(config, now, str(run.snapshot_id))
    results, baseline = [found.result for found in run.verdicts], None
    if old:
        baseline = pages.Baseline(Path(old.scan.dataset.source.name).name, old.public_stats)
    outcome: Row = {"render_status": "failed"}
    try:
        pages.write_page(path, "run.html", config, run.snapshot, baseline, results=results)
        outcome = {"render_status": "success", "report_file": path.name}
    except InputError as error:
        warnings.warn(
            f"the snapshot is stored, but has no report: {error}", DccWarning, stacklevel=3
        )
        return None
    finally:
        with history.writing(config.keys.snapshot_db) as stored:
            stored.update("snapshots", {"id": run.snapshot_id}, **outcome)
    return path


def run_check(
    name: str,
    config_dir: Folder = "config",
    *,
    report: bool = True,
    open_report: bool = False,
    chunk_size: int | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
) -> MonitorRun:
    """Check the dataset's newest delivery, store a snapshot, and write a report.

    A mistake in the config raises a `RuleError` before anything is stored. A delivery that is
    there but malformed is a FAIL like any other.
    """
    config, validation = validate(name, config_dir)
    refuse_errors(validation.findings)
    with history.reading(config.keys.snapshot_db):
        pass  # A history that cannot be used is refused before the work.
    with Runtime(chunk_size=chunk_size, threads=threads, progress=progress) as runtime:
        run = _check(config, validation, report, runtime)
    if run.report_path and open_report:
        pages.show(run.report_path)
    return run


def _check(config: Config, validation: Validation, report: bool, runtime: Runtime) -> MonitorRun:
    keys, now = config.keys, run_time()
    current, previous, _ = find_deliveries(keys)
    verdicts = [
        verdict("VC-01", None, "WARN", str(finding), finding.key or None)
        for finding in validation.findings
        if finding.severity == "warning"
    ]
    new, readable = _read(current, config, runtime, with_rows=True)
    verdicts.append(readable)
    old, custom, cleaned = None, [], None
    if new:
        old, was_readable = _read(previous, config, runtime, False) if previous else (None, None)
        were_numeric = [n for n, f in old.stats.items() if f.type == "numeric"] if old else []
        verdicts += quality_checks(new, were_numeric)
        if old:
            verdicts += change_checks(old, new)
        elif was_readable:
            message = f"The previous delivery cannot be compared. {was_readable.result.message}"
            verdicts.append(verdict("CP-01", None, "WARN", message))
        custom = _custom_results(keys.custom_checks_file, new) if keys.custom_checks_file else []
        if config.cleaning:
            folder = pages.report_path(config, now, f"cleaned_{os.urandom(3).hex()}", suffix="")
            cleaned = _clean(new, config.cleaning, folder, now)
            verdicts.append(cleaned.verdict)
        verdicts += map(CheckVerdict, custom)
        config = new.config
    row = _row(current, new, old, verdicts) | {
        "dataset_name": config.name,
        "run_timestamp": f"{now:%Y-%m-%dT%H:%M:%SZ}",
        "render_status": "pending" if report else "success",
        "clean_folder": str(cleaned.folder) if cleaned and cleaned.folder else None,
    }
    snapshot = DeliverySnapshot(
        row, new.public_stats if new else {}, cleaned.repairs if cleaned else ()
    )
    number = snapshots.save(snapshot, config, [found.result for found in verdicts], custom)
    run = MonitorRun(replace(snapshot, row={"id": number, **row}), verdicts)
    return replace(run, report_path=_report(run, config, old, now) if report else None)


def _custom_results(path: str, delivery: Delivery) -> list[CheckResult]:
    """What the file's `custom_checks(table)` returns. Any fault in it is an error."""
    table = delivery.scan.dataset.table
    try:
        function = runpy.run_path(path).get("custom_checks")
        if not callable(function):
            raise RuleError(f"{path} must define `custom_checks(table)`.", "CUSTOM_CHECKS")
        given = function(table)
        if given is None:
            raise RuleError(f"{path}: `custom_checks` must return a list.", "CUSTOM_CHECKS")
        given = given.to_pylist() if isinstance(given, pa.Table) else given
        items = [given] if isinstance(given, Mapping | CheckResult) else list(given)
    except RuleError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = "".join([f":{frame.lineno}" for frame in frames if frame.filename == path][-1:])
        # An exception may quote a cell.
        reason = type(error).__name__ + ("" if delivery.hidden else f": {error}")
        raise RuleError(
            f"{path}{line}: the custom checks failed: {reason}", "CUSTOM_CHECKS"
        ) from error
    try:
        return msgspec.convert(msgspec.to_builtins(items, enc_hook=str), list[CheckResult])
    except msgspec.ValidationError as error:
        message = f"{path}: `custom_checks` must return a list of results. {error}."
        raise RuleError(message, "CUSTOM_CHECKS") from None


class _Cleaned(NamedTuple):
    verdict: CheckVerdict
    folder: Path | None = None
    repairs: tuple[RepairRate, ...] = ()


def _with_sensitive(rules: Ruleset, delivery: Delivery) -> Ruleset:
    """The rules, with the config's sensitive columns among their own."""
    own = rules.file.sensitive or ()
    if not delivery.config.keys.sensitive:
        return rules
    sensitive = tuple(dict.fromkeys([*own, *sorted(delivery.hidden)]))
    return replace(rules, file=msgspec.structs.replace(rules.file, sensitive=sensitive), text=None)


def _clean(delivery: Delivery, rules: Ruleset, folder: Path, timestamp: datetime) -> _Cleaned:
    """Rules that do not fit this delivery fail it; they do not cost it its snapshot."""
    from dcc.api.jobs import run

    runtime = delivery.scan.runtime
    try:
        finished = run(
            delivery.scan.dataset,
            _with_sensitive(rules, delivery),
            folder,
            timestamp=timestamp,
            threads=runtime.threads,
            progress=runtime.progress,
        )
    except (InputError, PlanError, RuleError) as error:
        if error.code.startswith(("OUTPUT_", "INPUT_CHANGED")):
            raise
        return _Cleaned(verdict("CL-01", None, "FAIL", f"The delivery cannot be cleaned. {error}"))
    summary, repairs = finished.summary, []
    for check in summary.checks:
        repaired = check.statuses["changed"] + check.statuses["excluded"]
        repairs.append(
            RepairRate(check.id, check.findings, repaired, repaired / (summary.records or 1))
        )
    message = (
        f"Cleaning changed {plural(summary.statuses['changed'], 'cell')}, excluded "
        f"{plural(summary.excluded, 'record')} and left "
        f"{plural(summary.failing, 'failing finding')}."
    )
    found = verdict("CL-01", None, when(summary.failing), message, summary.failing, 0)
    return _Cleaned(found, folder, tuple(repairs))
