"""The result of one check, and the tables that results and their rows are handed out in."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple, TypeAlias

import msgspec
import pyarrow as pa

from dcc.model import arrays
from dcc.model.display import printable
from dcc.model.findings import (
    FINDINGS_SCHEMA,
)
from dcc.monitor.culprits import Culprits

Status: TypeAlias = Literal["FAIL", "WARN", "PASS", "INFO"]
# Worst first.
STATUSES: tuple[Status, ...] = ("FAIL", "WARN", "PASS", "INFO")

CHECK_NAMES = {
    "VC-01": "Config warning",
    "QC-01": "Missing rate",
    "QC-02": "Empty column",
    "QC-03": "Repeated rows",
    "QC-04": "Row count",
    "QC-05": "Column count",
    "QC-06": "Type",
    "QC-07": "Numeric summary",
    "QC-08": "Distinct values",
    "QC-09": "Allowed values",
    "QC-10": "Numeric bounds",
    "QC-11": "Non-numeric values",
    "QC-12": "Key",
    "QC-13": "Pattern",
    "QC-14": "Size",
    "QC-15": "Outliers",
    "QC-16": "Encoding",
    "QC-17": "File structure",
    "SC-01": "Unexpected column",
    "SC-02": "Absent column",
    "CP-01": "Row count change",
    "CP-02a": "New columns",
    "CP-02b": "Dropped columns",
    "CP-02c": "Type changes",
    "CP-03": "Missing rate change",
    "CP-04": "Mean shift",
    "CP-05": "Values gained",
    "CP-06": "Values lost",
    "CP-07": "Non-numeric rate change",
    "CP-08": "Column order",
    "CP-09": "Distribution shift",
    "CL-01": "Cleaning",
}
# The code and the dimension of the findings of each check that names rows.
_FINDING_KINDS = {
    "QC-01": ("MISSING_VALUE", "completeness"),
    "QC-03": ("REPEATED_ROW", "uniqueness"),
    "QC-06": ("INVALID_DATE", "validity"),
    "QC-09": ("NOT_IN_SET", "validity"),
    "QC-10": ("OUT_OF_RANGE", "validity"),
    "QC-11": ("INVALID_NUMERIC", "validity"),
    "QC-12": ("INVALID_KEY", "uniqueness"),
    "QC-13": ("PATTERN_MISMATCH", "validity"),
    "QC-15": ("OUTLIER", "accuracy"),
    "CP-03": ("MISSING_VALUE", "completeness"),
    "CP-07": ("INVALID_NUMERIC", "validity"),
}


class CheckResult(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What one check says of the table or, with `column`, of one column."""

    check_id: str
    check_name: str = ""
    column: str | None = None
    status: Status
    observed: str | int | float | None = None
    threshold: str | int | float | None = None
    message: str = ""

    def as_row(self) -> dict[str, str | None]:
        fields = msgspec.structs.asdict(self)
        return {name: None if value is None else str(value) for name, value in fields.items()}


RESULTS = pa.schema([(name, pa.string()) for name in CheckResult.__struct_fields__])


class Verdict(NamedTuple):
    """A result, with the rows that caused it and what is wrong with them."""

    result: CheckResult
    culprits: Culprits | None = None
    evidence: str = ""


def verdict(
    check_id: str,
    column: str | None,
    status: Status,
    message: str,
    observed: object = None,
    threshold: object = None,
    culprits: Culprits | None = None,
) -> Verdict:
    """A built-in check's verdict. One that fails or warns names its first rows."""
    blamed = culprits if culprits and culprits.count and status in ("FAIL", "WARN") else None
    result = CheckResult(
        check_id=check_id,
        check_name=CHECK_NAMES[check_id],
        column=column,
        status=status,
        observed=None if observed is None else str(observed),
        threshold=None if threshold is None else str(threshold),
        message=printable(f"{message} {blamed.examples()}" if blamed else message),
    )
    return Verdict(result, blamed, message)


def when(breached: object, status: Status = "FAIL") -> Status:
    return status if breached else "PASS"


def finding_tables(verdicts: Iterable[Verdict]) -> Iterator[pa.Table]:
    """A finding for each row that a verdict blames, in tables of bounded size."""
    for result, culprits, evidence in verdicts:
        for rows, texts in culprits.pages() if culprits else ():
            code, dimension = _FINDING_KINDS[result.check_id]
            record_ids = arrays.number_text(rows)
            variable = arrays.escape(arrays.texts([result.column or ""]), "\\:")[0].as_py()
            varying = {
                "finding_id": arrays.concat(f"{result.check_id}:", record_ids, f":{variable}"),
                "row": arrays.from_numpy(rows),
                "record_id": record_ids,
                "value": texts,
            }
            constant = {
                "step": 1,
                "variable": result.column,
                "check_id": result.check_id,
                "evidence": evidence,
                "severity": result.status.lower(),
                "dimension": dimension,
                "code": code,
            }
            columns = varying | {
                name: pa.repeat(pa.scalar(value, FINDINGS_SCHEMA.field(name).type), len(rows))
                for name, value in constant.items()
            }
            yield pa.table(columns, FINDINGS_SCHEMA)
