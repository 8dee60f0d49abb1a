"""The languages of a report: English, and one for each file in `translations`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from dcc.errors import InputError, plural
from dcc.reports import LANGUAGES, TRANSLATIONS


class _Count(int):
    """`{n}` is 1,234, and `{n:record}` is 1,234 records."""

    def __format__(self, noun: str) -> str:
        return plural(int(self), noun) if noun else f"{int(self):,}"


@dataclass(frozen=True, eq=False)
class Language:
    """Called with English text and the values of its fields, it gives the text to show.

    Its attributes are the keys of a translation file, which `zh.toml` explains.
    """

    tag: str
    phrases: Mapping[str, str] = field(default_factory=dict)
    checks: Mapping[str, str] = field(default_factory=dict)
    terms: Mapping[str, Any] = field(default_factory=dict)

    def __call__(self, text: str, /, **values: object) -> str:
        text = self.phrases.get(text, text)
        if not values:
            return text
        return text.format_map(
            {key: _Count(value) if type(value) is int else value for key, value in values.items()}
        )

    def sentences(self, parts: Iterable[str]) -> str:
        return self(" ").join(part for part in parts if part)


@cache
def _translation(code: str) -> Language:
    import tomllib

    return Language(**tomllib.loads(Path(TRANSLATIONS, f"{code}.toml").read_text("utf-8")))


def language(code: str) -> Language:
    if code not in LANGUAGES:
        codes = " or ".join(LANGUAGES)
        raise InputError(f"a report cannot be written in {code!r}. Set lang to {codes}.", "OPTION")
    return Language("en") if code == "en" else _translation(code)
