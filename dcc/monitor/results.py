"""The result of one check, the rows that caused it, and the tables that hold both."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal, NamedTuple, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa

from dcc.model import arrays
from dcc.model.arrays import Ints, Mask
from dcc.model.display import clipped, printable
from dcc.model.findings import FINDINGS_SCHEMA
from dcc.model.keys import join_keys
from dcc.model.masking import shown_cells
from dcc.monitor.scan import Delivery, ScannedPart, ValueCounts

MOST_EXAMPLES = 5
ResultStatus: TypeAlias = Literal["FAIL", "WARN", "PASS", "INFO"]
# Worst first.
STATUSES: tuple[ResultStatus, ...] = ("FAIL", "WARN", "PASS", "INFO")


class _Kind(NamedTuple):
    name: str
    # Those of its findings, if the check names rows.
    code: str | None = None
    dimension: str | None = None


_CHECKS = {
    "VC-01": _Kind("Config warning"),
    "QC-01": _Kind("Missing rate", "MISSING_VALUE", "completeness"),
    "QC-02": _Kind("Empty column"),
    "QC-03": _Kind("Repeated rows", "REPEATED_ROW", "uniqueness"),
    "QC-04": _Kind("Row count"),
    "QC-05": _Kind("Column count"),
    "QC-06": _Kind("Type", "INVALID_DATE", "validity"),
    "QC-07": _Kind("Numeric summary"),
    "QC-08": _Kind("Distinct values"),
    "QC-09": _Kind("Allowed values", "NOT_IN_SET", "validity"),
    "QC-10": _Kind("Numeric bounds", "OUT_OF_RANGE", "validity"),
    "QC-11": _Kind("Non-numeric values", "INVALID_NUMERIC", "validity"),
    "QC-12": _Kind("Key", "INVALID_KEY", "uniqueness"),
    "QC-13": _Kind("Pattern", "PATTERN_MISMATCH", "validity"),
    "QC-14": _Kind("Size"),
    "QC-15": _Kind("Outliers", "OUTLIER", "accuracy"),
    "QC-16": _Kind("Encoding"),
    "QC-17": _Kind("File structure"),
    "SC-01": _Kind("Unexpected column"),
    "SC-02": _Kind("Absent column"),
    "CP-01": _Kind("Row count change"),
    "CP-02a": _Kind("New columns"),
    "CP-02b": _Kind("Dropped columns"),
    "CP-02c": _Kind("Type changes"),
    "CP-03": _Kind("Missing rate change", "MISSING_VALUE", "completeness"),
    "CP-04": _Kind("Mean shift"),
    "CP-05": _Kind("Values gained"),
    "CP-06": _Kind("Values lost"),
    "CP-07": _Kind("Non-numeric rate change", "INVALID_NUMERIC", "validity"),
    "CP-08": _Kind("Column order"),
    "CP-09": _Kind("Distribution shift"),
    "CL-01": _Kind("Cleaning"),
}


@dataclass(frozen=True)
class FailingRows:
    """The rows behind a result: how many there are, which they are, and what they hold."""

    delivery: Delivery
    count: int
    # Gives their ascending positions in a part.
    positions: Callable[[ScannedPart], Ints]
    # The columns whose text is shown with each row.
    names: Sequence[str] = ()

    def pages(self) -> Iterator[tuple[Ints, pa.Array]]:
        """Rows with their exact text, which is masked if it is sensitive."""
        dictionary = self.delivery.scan.dataset.dictionary
        for part in self.delivery.scan.parts if self.count else ():
            if not len(found := self.positions(part)):
                continue
            texts = [
                arrays.take(part.values(dictionary[name]).raw, part.codes(dictionary[name])[found])
                for name in self.names
            ]
            shown = join_keys(texts) if texts else pa.nulls(len(found), arrays.TEXT)
            if self.delivery.hidden.intersection(self.names):
                shown = shown_cells(shown, True)
            yield found + part.first_row, shown

    def examples(self) -> str:
        """A sentence that names the first few."""
        cells = (cell for page in self.pages() for cell in zip(*page, strict=True))
        shown = [
            f"{row} ({clipped(text.as_py(), 60)!r})" if text.is_valid else str(row)
            for row, text in islice(cells, min(MOST_EXAMPLES, self.count))
        ]
        more = f" and {self.count - MOST_EXAMPLES:,} more" if self.count > MOST_EXAMPLES else ""
        return f"{'Row' if self.count == 1 else 'Rows'} {', '.join(shown)}{more}."


def cells_where(
    delivery: Delivery, name: str, test: Callable[[ValueCounts], Mask], count: int | None = None
) -> FailingRows:
    """The cells of a column whose text meets a test. `count` saves counting them again."""
    column = delivery.scan.dataset.dictionary[name]

    def positions(part: ScannedPart) -> Ints:
        met = test(part.values(column))
        return np.flatnonzero(met[part.codes(column)] if met.any() else met)

    if count is None:
        count = sum(values.count(test(values)) for values in delivery.scan.values(name))
    return FailingRows(delivery, count, positions, [name])


def rows_at(delivery: Delivery, rows: Ints, names: Sequence[str] = ()) -> FailingRows:
    def positions(part: ScannedPart) -> Ints:
        start, stop = rows.searchsorted([part.first_row, part.first_row + part.size])
        return rows[start:stop] - part.first_row

    return FailingRows(delivery, len(rows), positions, names)


class CheckResult(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What one check says of the table or, with `column`, of one column."""

    check_id: str
    check_name: str = ""
    column: str | None = None
    status: ResultStatus
    observed: str | int | float | None = None
    threshold: str | int | float | None = None
    message: str = ""

    def as_row(self) -> dict[str, str | None]:
        fields = msgspec.structs.asdict(self)
        return {name: None if value is None else str(value) for name, value in fields.items()}


RESULTS = pa.schema([(name, pa.string()) for name in CheckResult.__struct_fields__])


class CheckVerdict(NamedTuple):
    """A result, with the rows that caused it and what is wrong with them."""

    result: CheckResult
    failing: FailingRows | None = None
    evidence: str = ""


def verdict(
    check_id: str,
    column: str | None,
    status: ResultStatus,
    message: str,
    observed: object = None,
    threshold: object = None,
    failing: FailingRows | None = None,
) -> CheckVerdict:
    """A built-in check's verdict. One that fails or warns names its first rows."""
    shown_rows = failing if failing and failing.count and status in ("FAIL", "WARN") else None
    result = CheckResult(
        check_id=check_id,
        check_name=_CHECKS[check_id].name,
        column=column,
        status=status,
        observed=None if observed is None else str(observed),
        threshold=None if threshold is None else str(threshold),
        message=printable(f"{message} {shown_rows.examples()}" if shown_rows else message),
    )
    return CheckVerdict(result, shown_rows, message)


def when(breached: object, status: ResultStatus = "FAIL") -> ResultStatus:
    return status if breached else "PASS"


def finding_tables(verdicts: Iterable[CheckVerdict]) -> Iterator[pa.Table]:
    """A finding for each row that caused a verdict, in tables of bounded size."""
    for result, failing, evidence in verdicts:
        for rows, texts in failing.pages() if failing else ():
            _, code, dimension = _CHECKS[result.check_id]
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
