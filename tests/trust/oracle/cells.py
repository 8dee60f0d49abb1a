"""What one cell means. A cell is its text, or None where it is empty.

Numbers have a decimal point and dates are in ISO form. Other formats are ways to write the same
table, and `trust.layouts` has them.
"""

import re
import unicodedata
from datetime import datetime
from decimal import Decimal

from trust.oracle.values import instant, moment, number

TOKENS = {"NA", "N/A", "NULL", "NaN", "#N/A"}
BOOLEANS = dict.fromkeys(["true", "t", "yes", "y", "1"], True)
BOOLEANS |= dict.fromkeys(["false", "f", "no", "n", "0"], False)


class StoredFloat(str):
    """In a column of floats infinity is a number and NaN is missing, whatever their text means."""


class Cell:
    """`missing` is the read option: a list of texts, or None where it is not set."""

    def __init__(self, raw, missing=None, administered=True):
        self.raw, self.administered = raw, administered
        text = unicodedata.normalize("NFC", (raw or "").strip())
        self.code = next((code for code in missing or () if same(text, code)), None)
        declared = self.code is not None or (isinstance(raw, StoredFloat) and raw == "NaN")
        self.text = None if declared or not text else text
        self.token = missing is None and text in TOKENS
        self.absent = self.text is None or self.token
        self.number = None if self.absent else number(text)
        self.date = None if self.absent else moment(text)
        self.boolean = None if self.absent else BOOLEANS.get(text.lower())
        if isinstance(raw, StoredFloat) and not declared:
            self.number = Decimal(raw)
        self.no_number = not self.absent and self.number is None
        # What decides whether two cells are of one group; `records_of` knows the column.
        self.label = self.text

    @property
    def key(self):
        """What decides whether the cell equals a value of a rule."""
        if self.date:
            return instant(self.date) if isinstance(self.date, datetime) else self.date
        return self.text if self.number is None else self.number

    def lacks(self, kind):
        """Whether the cell has a value, but no `number`, `date` or `boolean`."""
        return not self.absent and getattr(self, kind) is None


def records_of(table, missing=None, text_columns=(), not_administered=()):
    """Cells for the texts of a table, which maps row numbers to records."""
    records = {
        row: {
            name: Cell(raw, missing, (row, name) not in not_administered)
            for name, raw in record.items()
        }
        for row, record in table.items()
    }
    for name in next(iter(table.values()), ()):
        cells = [record[name] for record in records.values() if not record[name].absent]
        if name not in text_columns and (_are_amounts(cells) or all(c.date for c in cells)):
            for cell in cells:
                cell.label = cell.key
    return records


def _are_amounts(cells):
    """Up to a tenth may be words."""
    others = [cell.text for cell in cells if not _is_amount(cell)]
    return 10 * len(others) <= len(cells) and not re.search(r"\d", "".join(others))


def _is_amount(cell):
    """`3.0` is the number 3, but `007` is a code."""
    return cell.number is not None and not re.match(r"[+-]?0\d", cell.text)


def same(text, other):
    return text == other or (number(text) is not None and number(text) == number(other))


def entry_for(cell, mapping):
    """The entry for a cell: by its text, or else by its number. Raises KeyError without one."""
    text = cell.code or cell.text
    by_number = {number(old): new for old, new in mapping.items() if number(old) is not None}
    return mapping[text] if text in mapping else by_number[number(text or "")]
