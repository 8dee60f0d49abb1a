"""The check whose findings are the rows of a view in a lake."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

import msgspec
import numpy as np
import pyarrow as pa

from dcc.checks.base import Check, Context
from dcc.checks.results import Conclusions, Hits
from dcc.errors import RuleError
from dcc.lake.matching import offenders
from dcc.lake.source import LakeSchema
from dcc.lake.sql import Name
from dcc.model import arrays
from dcc.model.batch import Batch
from dcc.model.dictionary import Dictionary
from dcc.model.options import doc

_CODE = "LAKE_VIEW"


class LakeView(Check, frozen=True, kw_only=True, tag="lake_view"):
    """Finds the records that a view lists, in the lake and snapshot that the data is from."""

    view: Annotated[
        str | None, doc("The view, as `name` or `schema.name`; by default `checks.` and the id.")
    ] = None
    variable: Annotated[str | None, doc("The column that the findings are about.")] = None
    level: Annotated[
        Literal["record", "table"],
        doc("`table` if the view's rows are not this table's records, whatever their columns."),
    ] = "record"

    column_keys: ClassVar[tuple[str, ...]] = ("variable",)

    @property
    def view_name(self) -> Name:
        return Name("checks", self.id) if self.view is None else Name.parse(self.view, "checks")

    @property
    def cell(self) -> str | None:
        return self.variable

    def describe(self) -> str:
        return f"listed by the view {self.view_name}"

    def bind(self, dictionary: Dictionary) -> list[Any]:
        if not isinstance(dictionary, LakeSchema) or dictionary.origin is None:
            raise RuleError(
                "a lake_view check needs a lake's table as its data: `lake.table(NAME)`."
            )
        (bound,) = Check.bind(self, dictionary)
        id_keys = dictionary.id_keys if self.level == "record" else None
        found = offenders(dictionary.origin, self.view_name, id_keys)
        # A row in words may show any column, so it is masked if any is sensitive.
        shown = tuple(c.name for c in dictionary if c.readable) if len(found.others) else ()
        return [_Listed(**msgspec.structs.asdict(bound), found=found, shown=shown)]


class _Listed(LakeView, frozen=True, kw_only=True, tag="lake_view"):
    """A LakeView with its view's rows, so that tasks need no lake."""

    found: Any
    shown: tuple[str, ...]

    @property
    def cross_record(self) -> bool:
        return True  # Records know their rows only in the second pass.

    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*Check.columns(self), *self.shown)))

    def summarise(self, batch: Batch, context: Context) -> pa.Table:
        if batch.overlay.changed or len(batch.overlay.excluded):
            raise RuleError(
                f"check {self.id}: the view sees the lake's table, not what earlier steps made "
                "of it. Move the check to the first step."
            )
        return pa.table({})

    def evaluate(self, batch: Batch, context: Context) -> Iterator[Hits]:
        index, listed = arrays.locate(self.found.rows, batch.rows)
        places = np.flatnonzero(listed)
        certain = self.found.certain[index[places]]
        evidence = self.describe() + (f": {self.label}" if self.label else "")
        doubt = f"{evidence} (or another record with this id is; let the view list rowid)"
        for own, sure in ((places[certain], True), (places[~certain], False)):
            yield Hits(
                places=own,
                code=_CODE,
                evidence=evidence if sure else doubt,
                variable=self.variable,
                values=batch[self.variable].raw_at(own) if self.variable else None,
                actionable=sure,
            )

    def conclude(self, fitted: Any) -> Iterator[Conclusions]:
        if len(self.found.others):
            evidence = arrays.concat(f"{self.describe()}: ", self.found.others)
            yield Conclusions(code=_CODE, evidence=evidence)
