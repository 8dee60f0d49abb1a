"""A byte per cell, which readers offer as a shortcut for columns of one-digit answers.

0 to 9 stand for themselves, EMPTY for an empty cell, and anything else for the rest.
"""

from __future__ import annotations

from functools import cache

import pyarrow as pa

from dcc.model import arrays

EMPTY = 10
OTHER = 255


@cache
def digit_texts() -> pa.Array:
    """The text of each byte up to EMPTY."""
    return arrays.texts([*"0123456789", None])
