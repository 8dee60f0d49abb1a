"""What each column's values mean: missing codes, recodes, types, names and labels."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Meta

from dcc.actions import Recode, Repair, SetNa, Targets
from dcc.checks.base import Context, Fault, listing
from dcc.checks.results import on_cells
from dcc.errors import RuleError
from dcc.model import arrays
from dcc.model.arrays import Ints, Mask
from dcc.model.batch import Batch
from dcc.model.dictionary import Dictionary
from dcc.model.missing import CODE_EMPTIED, MISSING_CODE, declared
from dcc.model.options import TypeName, doc
from dcc.model.values.cells import Cells, booleans, normalise
from dcc.model.values.dates import DAY, date_text
from dcc.model.values.numbers import EXACT_FLOATS, matching, plain_format
from dcc.steps.base import Changes, Compiled, Effect, Explained, Reshape, Step, Transform, distinct


class CodebookEntry(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What the codebook says of one column, or of each in a span or pattern."""

    missing: Annotated[
        dict[str, str | None] | tuple[str, ...] | None,
        doc("Codes that mean missing, each with its reason. Their cells are emptied."),
    ] = None
    recode: Annotated[
        dict[str, str | None] | None, doc("Old values and their new ones. Other values stay.")
    ] = None
    type: Annotated[TypeName | None, doc("What the values are, once recoded.")] = None
    rename: Annotated[str | None, doc("The column's new name.")] = None
    drop: Annotated[bool, doc("Whether to leave the column out.")] = False
    label: Annotated[str | None, doc("What the column holds, such as a question's text.")] = None
    value_labels: Annotated[dict[str, str] | None, doc("What each value means.")] = None

    @property
    def codes(self) -> dict[str, str | None]:
        return self.missing if isinstance(self.missing, dict) else dict.fromkeys(self.missing or ())

    def faults(self) -> Iterator[Fault]:
        if self.drop and self != CodebookEntry(drop=True):
            yield "drop", "a dropped column takes no other key"
        old = [normalise(value) for value in self.recode or ()]
        if len(set(old)) < len(old):
            yield "recode", "the map names one value twice"
        if set(old) & set(map(normalise, self.codes)):
            yield "recode", "a value is also listed under `missing`. Keep one of the two."

    def over(self, earlier: CodebookEntry) -> CodebookEntry:
        """Both entries for one column. Their maps add up; otherwise this one's keys stand."""
        merged: dict[str, Any] = {
            key: getattr(earlier, key) if value is None else value
            for key, value in msgspec.structs.asdict(self).items()
        }
        recoded = {old: new for old, new in (earlier.recode or {}).items() if old not in self.codes}
        codes = {c: why for c, why in earlier.codes.items() if c not in (self.recode or ())}
        merged |= {
            "missing": codes | self.codes,
            "recode": recoded | (self.recode or {}),
            "value_labels": (earlier.value_labels or {}) | (self.value_labels or {}) or None,
            "drop": self.drop or earlier.drop,
        }
        return CodebookEntry(**merged)


class Coding(Transform, frozen=True, kw_only=True, tag="codebook"):
    """Gives each cell of one column at most one change: emptied, or recoded and then typed."""

    variable: str
    entry: CodebookEntry

    column_keys: ClassVar[tuple[str, ...]] = ("variable",)

    @property
    def cell(self) -> str:
        return self.variable

    def describe(self) -> str:
        entry = self.entry
        parts = [
            entry.codes and f"missing codes {listing(entry.codes)}",
            entry.recode and f"recodes {listing(entry.recode)}",
            entry.type and f"type {entry.type}",
        ]
        return "; ".join(str(part) for part in parts if part)

    def apply(self, batch: Batch, context: Context) -> Iterator[Effect]:
        cells, entry = batch[self.variable], self.entry
        codes, values = distinct(cells)
        which = np.full(values.size, -1)
        for place, code in enumerate(entry.codes):
            which[values.written_as([code])] = place
        is_code = which >= 0
        if len(places := _places(is_code, codes)):
            reasons = arrays.texts([declared(*pair) for pair in entry.codes.items()])
            why, old = (
                arrays.take(reasons, which[codes[places]]),
                arrays.take(values.raw, codes[places]),
            )
            yield Changes(
                places=places,
                code=MISSING_CODE,
                evidence=arrays.concat("value ", old, " is a missing code, ", why),
                variable=self.variable,
                values=old,
                action=SetNa,
                methods=arrays.concat(CODE_EMPTIED, why),
            )
            yield Explained(self.variable, places, why)

        text, recoded = arrays.only(values.raw, ~is_code), np.zeros(values.size, bool)
        if entry.recode:
            targets = Targets(values.column, values.raw, text, lambda: batch, {})
            mapped, unmapped, _ = Recode.with_argument(entry.recode).new_values(targets)
            assert unmapped is not None
            recoded = ~unmapped & ~is_code & ~arrays.same_text(mapped, text)
            text = pc.if_else(arrays.from_numpy(recoded), mapped, text)
        if entry.type:
            typed = Cells.of(text, values.column)
            typed.sensitive = cells.sensitive
            plain, wrong = _reformatted(typed, entry.type)
            if cells.column.holds_text or entry.type == "boolean":
                text = plain
            if wrong.any():
                after = f" is no {entry.type}"
                for hits in on_cells(cells, wrong[codes], "TYPE_MISMATCH", after, False):
                    hits.severity = "fail"
                    yield hits
        differs = ~is_code & ~arrays.same_text(text, values.raw)
        for kind, code, where in (("recode", "RECODED", recoded), ("type", "RESPELLED", ~recoded)):
            if len(places := _places(differs & where, codes)):
                evidence = arrays.concat(
                    "value ", values.raw, " becomes ", text.fill_null("missing")
                )
                yield Changes(
                    places=places,
                    code=code,
                    evidence=arrays.take(evidence, codes[places]),
                    variable=self.variable,
                    values=arrays.take(values.raw, codes[places]),
                    suggestions=arrays.take(text.fill_null(""), codes[places]),
                    action=Repair,
                    methods=pa.repeat(arrays.literal(f"codebook: {kind}"), len(places)),
                )


def _places(chosen: Mask, codes: Ints) -> Ints:
    return np.flatnonzero(chosen[codes] if chosen.any() else chosen)


class Codebook(Step, frozen=True, kw_only=True):
    """Empties missing codes, recodes, types, renames, drops and labels columns."""

    codebook: Annotated[
        dict[str, CodebookEntry],
        Meta(min_length=1),
        doc("Each column, span (`q1:q9`) or pattern (`q*`), and what holds for it."),
    ]

    kind: ClassVar[str] = "codebook"

    def _entries(self, dictionary: Dictionary) -> dict[str, CodebookEntry]:
        entries: dict[str, CodebookEntry] = {}
        problems, codes = [], set[str]()
        for written, entry in self.codebook.items():
            try:
                names = dictionary.expand([written])
                if entry.rename is not None and len(names) > 1:
                    raise RuleError(f"'{written}' is several columns, which cannot share a name")
            except RuleError as error:
                problems.append(error.message)
                codes.add(error.code)
                continue
            for name in names:
                entries[name] = entry.over(entries[name]) if name in entries else entry
        if problems:
            raise RuleError(problems[0], codes.pop() if len(codes) == 1 else None, problems)
        return {name: entries[name] for name in dictionary.names if name in entries}

    def compile(self, dictionary: Dictionary, number: int) -> Compiled:
        entries = self._entries(dictionary)
        kept = {name: entry for name, entry in entries.items() if not entry.drop}
        codings = {
            name: Coding(id=f"codebook{number}.{name}", severity="info", variable=name, entry=entry)
            for name, entry in kept.items()
            if entry.codes or entry.recode or entry.type
        }
        described = {
            name: {"label": e.label, "value_labels": e.value_labels, "declared_type": e.type}
            for name, e in kept.items()
        }
        reshape = Reshape(
            rename={name: e.rename for name, e in kept.items() if e.rename not in (None, name)},
            drop=tuple(name for name in entries if name not in kept),
            describe={
                name: {key: value for key, value in given.items() if value is not None}
                for name, given in described.items()
            },
            typed_by={name: codings[name].id for name, entry in kept.items() if entry.type},
        )
        return Compiled(tuple(codings.values()), reshape)


def _reformatted(cells: Cells, kind: TypeName) -> tuple[pa.Array, Mask]:
    """Each cell's text in the plain format of that type, and the cells that are no such value, which stay."""
    if kind == "text":
        return cells.raw, np.zeros(cells.size, bool)
    if kind == "number":
        # `10.50` says more than `10.5`, and the decimal mark is the file's.
        plain, valid = cells.raw, cells.numbers.valid
    elif kind == "integer":
        plain, valid = _integers(cells)
    elif kind == "boolean":
        true, valid, _ = booleans(cells)
        plain = arrays.from_numpy(true).cast(arrays.TEXT)
    else:
        moments, valid, _ = cells.dates
        valid = valid & (moments % DAY == 0) if kind == "date" else valid
        plain = date_text(moments, valid)
        if kind == "datetime":
            # One in ISO form already would lose its time zone.
            is_iso = arrays.from_numpy(matching(cells.text, r"^\d{4}-\d\d-\d\d"))
            plain = pc.if_else(is_iso, cells.raw, plain)
    return pc.if_else(arrays.from_numpy(valid), plain, cells.raw), ~valid & ~cells.missing


def _integers(cells: Cells) -> tuple[pa.Array, Mask]:
    numbers = cells.numbers.floats()
    whole = (np.floor(numbers) == numbers) & (np.abs(numbers) < 2**63)
    exact = np.abs(numbers) < EXACT_FLOATS
    plain = arrays.number_text(np.where(whole & exact, numbers, 0))
    if (whole & ~exact).any():
        # A float cannot hold these, so they keep their digits.
        digits = plain_format(cells.text, cells.column.decimal)
        whole &= exact | matching(digits, r"^-?\d+$")
        plain = pc.if_else(arrays.from_numpy(exact), plain, digits)
    return plain, whole
