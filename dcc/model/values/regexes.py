"""The regular expressions that users write, as RE2 is to run them."""

from __future__ import annotations

import re
from functools import lru_cache

# What `trim` strips, as ranges of code points. RE2's own \s is ASCII.
_SPACES = [
    *((0x9, 0xD), (0x1C, 0x20), (0x85, 0x85), (0xA0, 0xA0), (0x1680, 0x1680), (0x2000, 0x200A)),
    *((0x2028, 0x2029), (0x202F, 0x202F), (0x205F, 0x205F), (0x3000, 0x3000)),
]
_OTHERS = [
    (before + 1, after - 1)
    for (_, before), (after, _) in zip([(0, -1), *_SPACES], [*_SPACES, (0x110000, 0)], strict=True)
]
_MEMBERS = {
    escape: "".join(rf"\x{{{first:x}}}-\x{{{last:x}}}" for first, last in ranges)
    for escape, ranges in ((r"\s", _SPACES), (r"\S", _OTHERS), ("[:space:]", _SPACES))
}
# Quoted text, an escape or a class: the parts of a pattern in which a bracket is no group.
LITERAL_PARTS = r"\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]"


@lru_cache(maxsize=1024)
def with_all_spaces(pattern: str) -> str:
    r"""The pattern, with `\s` for all that `trim` strips and `\S` for the rest."""

    def members(match: re.Match[str]) -> str:
        return _MEMBERS.get(match[0], match[0])

    def part(match: re.Match[str]) -> str:
        if match[0].startswith("["):
            return re.sub(r"\\.|\[:space:\]", members, match[0], flags=re.DOTALL)
        return f"[{members(match)}]" if match[0] in _MEMBERS else match[0]

    return re.sub(LITERAL_PARTS, part, pattern, flags=re.DOTALL)
