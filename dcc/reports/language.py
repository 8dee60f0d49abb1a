"""The languages of a report. The English text is the key to its translations."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from dcc.checks.base import Check
from dcc.errors import InputError, plural


class _Count(int):
    """`{n}` is 1,234, and `{n:record}` is 1,234 records."""

    def __format__(self, noun: str) -> str:
        return plural(int(self), noun) if noun else f"{int(self):,}"


def _untranslated(check: Check) -> None:
    return None


@dataclass(frozen=True)
class Language:
    """Called with English text and the values of its fields, it gives the text to show."""

    # As the `lang` attribute of HTML has it.
    tag: str
    phrases: Mapping[str, str] = field(default_factory=dict)
    # What a bound check finds, where its own description will not do.
    describe: Callable[[Check], str | None] = _untranslated

    def __call__(self, text: str, /, **values: object) -> str:
        text = self.phrases.get(text, text)
        if not values:
            return text
        return text.format_map(
            {key: _Count(value) if type(value) is int else value for key, value in values.items()}
        )

    def sentences(self, parts: Iterable[str]) -> str:
        return self(" ").join(part for part in parts if part)


def language(code: str) -> Language:
    if code == "en":
        return Language("en")
    if code == "zh":
        from dcc.reports import chinese, chinese_checks

        return Language("zh-Hans", chinese.PHRASES, chinese_checks.describe)
    raise InputError(f"a report cannot be written in {code!r}. Set lang to en or zh.", "OPTION")
