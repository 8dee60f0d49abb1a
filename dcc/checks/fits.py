"""What a careless-responding check learns from the sample, as it is saved for a later wave."""

from __future__ import annotations

from functools import lru_cache

import msgspec

from dcc.errors import RuleError
from dcc.model.provenance import SideFile

FORMAT_VERSION = 1


class Pair(msgspec.Struct, frozen=True):
    later: str
    earlier: str
    correlation: float


class Fit(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    format_version: int
    type: str
    items: tuple[str, ...]
    reverse: tuple[str, ...] = ()
    response_range: tuple[float, float] | None = None
    pairs: tuple[Pair, ...] = ()
    means: tuple[float, ...] = ()
    covariance: tuple[tuple[float, ...], ...] = ()

    def to_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"

    @property
    def is_whole(self) -> bool:
        """Whether it has all that its type of check needs."""
        if self.type == "mahalanobis":
            sizes = {len(self.means), len(self.covariance), *map(len, self.covariance)}
            return sizes == {len(self.items)}
        paired = {name for pair in self.pairs for name in (pair.later, pair.earlier)}
        return (
            paired <= set(self.items)
            and bool(self.pairs or self.type not in ("synonyms", "antonyms"))
            and bool(self.response_range or not self.reverse)
        )


@lru_cache(maxsize=16)
def load_fit(file: SideFile) -> Fit:
    advice = "Name a file from the fits folder of an earlier run."
    try:
        version = msgspec.json.decode(file.data, type=dict).get("format_version")
        if version != FORMAT_VERSION:
            raise RuleError(f"{file.name} is no fit of format {FORMAT_VERSION}. {advice}")
        fit = msgspec.json.decode(file.data, type=Fit)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise RuleError(f"{file.name} is no saved fit ({error}). {advice}") from None
    if not fit.is_whole:
        raise RuleError(f"{file.name} lacks a part of its fit. {advice}")
    return fit
