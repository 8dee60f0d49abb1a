"""What one cell means. A cell is its text, or None where it is empty."""

import math
import re
import unicodedata

TOKENS = {"NA", "N/A", "NULL", "NaN", "#N/A"}


class StoredFloat(str):
    """In a column of floats infinity is a number and NaN is missing, whatever their text means."""


class Cell:
    """`missing` is the read option: a list of texts, or None where it is not set."""

    def __init__(self, raw, missing=None):
        self.raw = raw
        text = unicodedata.normalize("NFC", (raw or "").strip())
        declared = any(same(text, code) for code in missing or ())
        declared |= isinstance(raw, StoredFloat) and raw == "NaN"
        self.text = None if declared or not text else text
        self.token = missing is None and text in TOKENS
        self.absent = self.text is None or self.token
        self.number = None if self.absent else number(text)
        if isinstance(raw, StoredFloat) and not declared:
            self.number = float(raw)
        self.no_number = not self.absent and self.number is None

    @property
    def key(self):
        """What decides whether two cells are equal."""
        return self.text if self.number is None else self.number

    @property
    def label(self):
        """What decides whether two cells are of one group: `3.0` is `3`, but `007` is a code."""
        return self.key if re.fullmatch(r"0|-?[1-9]\d*(\.\d*)?", self.text or "") else self.text


def number(text):
    """An exact integer where int64 holds it, else the nearest finite float, else None."""
    if not re.fullmatch(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", text, re.ASCII):
        return None
    if re.fullmatch(r"[+-]?\d+", text) and -(2**63) <= int(text) < 2**63:
        return int(text)
    return float(text) if math.isfinite(float(text)) else None


def same(text, other):
    return text == other or (number(text) is not None and number(text) == number(other))


def spelled(value):
    """A computed value as the text of a cell."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value in (None, "") else str(value)
