"""The result of one check, the rows that caused it, and the tables that hold both."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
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
        shown: list[str] = []
        for rows, texts in self.pages():
            shown += [
                str(row) if text is None else f"{row} ({clipped(text, 60)!r})"
                for row, text in zip(
                    rows[:MOST_EXAMPLES], texts[:MOST_EXAMPLES].to_pylist(), strict=True
                )
            ]
            if len(shown) >= min(MOST_EXAMPLES, self.count):
                break
        more = f" and {self.count - MOST_EXAMPLES:,} more" if self.count > MOST_EXAMPLES else ""
        return f"{'Row' if self.count == 1 else 'Rows'} {', '.join(shown[:MOST_EXAMPLES])}{more}."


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
        check_name=CHECK_NAMES[check_id],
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
