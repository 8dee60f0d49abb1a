"""How to read a cleaned or excluded file back, given how its input was read."""

from __future__ import annotations

from collections.abc import Mapping

import msgspec

from dcc.formats.fixed import widths_of
from dcc.formats.workbook.ranges import letters
from dcc.model.options import VALUE_OPTIONS, ReadOptions

# Formats that are only read, and what is written in their place. A table in memory has none.
_WRITTEN_AS = {
    **dict.fromkeys(["xls", "xlsb", "ods"], "xlsx"),
    **dict.fromkeys(["sas7bdat", "xpt"], "parquet"),
    "por": "sav",
}


def written_format(options: ReadOptions) -> str:
    return _WRITTEN_AS.get(options.format, options.format) if options.format else "parquet"


def written_options(pinned: ReadOptions, keys: Mapping[str, int]) -> ReadOptions:
    """`keys` are the written columns' places in the input, or past its end for added ones."""
    name, names = written_format(pinned), tuple(keys)
    if name in ("parquet", "feather", "sav", "dta"):
        return ReadOptions(format=name)
    cleared = dict.fromkeys([*VALUE_OPTIONS, "member", "sheet"])
    return msgspec.structs.replace(
        pinned,
        **cleared,
        format=name,
        # JSON has no header, so a column that no record is left with would be gone.
        names=names if pinned.names or name in ("json", "jsonl") else None,
        range=f"A:{letters(len(names) - 1)}" if name == "xlsx" else None,
        widths=pinned.widths and widths_of(keys.values(), pinned.widths),
    )
