"""The check that counts what other checks found."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, ClassVar

import numpy as np
import pyarrow as pa
from msgspec import Meta

from dcc.checks.base import Check, Context, Fault, Names, listing
from dcc.checks.results import Hits, Yield
from dcc.errors import plural
from dcc.model import arrays
from dcc.model.batch import Batch
from dcc.model.options import doc


class Combined(Check, frozen=True, kw_only=True, tag="combined"):
    """Finds records that several other checks found."""

    checks: Annotated[Names, doc("The ids of earlier checks of the same step.")]
    at_least: Annotated[int, Meta(ge=1), doc("This many of them, or more, is a finding.")] = 2

    default_dimension: ClassVar[str] = "accuracy"

    @property
    def follows(self) -> tuple[str, ...]:
        return self.checks

    def faults(self) -> Iterator[Fault]:
        if len(set(self.checks)) < len(self.checks):
            yield "checks", "a check is listed twice, and would count twice"
        elif self.at_least > len(self.checks):
            yield (
                "at_least",
                f"no record is found by {self.at_least} of {plural(len(self.checks), 'check')}. Lower it.",
            )

    def describe(self) -> str:
        return f"found by {self.at_least} or more of {listing(self.checks)}"

    def evaluate(self, batch: Batch, context: Context) -> Iterator[Yield]:
        assert context.found is not None
        found = {name: context.found(name) for name in self.checks}
        counts = np.sum(list(found.values()), axis=0)
        places = np.flatnonzero(counts >= self.at_least)
        names = [
            arrays.only(pa.repeat(arrays.literal(f"; {name}"), len(places)), mask[places])
            for name, mask in found.items()
        ]
        of_all = f" of {plural(len(found), 'check')}"
        evidence = arrays.concat("found by ", arrays.number_text(counts[places]), of_all, *names)
        yield Hits(places=places, code="COMBINED", evidence=evidence)
