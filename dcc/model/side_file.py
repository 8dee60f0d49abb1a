"""A file that rules refer to, such as a scoring key."""

from __future__ import annotations

import hashlib
from typing import Any, ClassVar


class SideFile:
    """Read once, when the rules load, so that what is hashed is what is used.

    `name` is its path from the folder of the rule file that was loaded.
    """

    json_schema: ClassVar[dict[str, Any]] = {"type": "string"}

    def __init__(self, name: str, data: bytes) -> None:
        self.name, self.data = name, data
        self.sha256 = hashlib.sha256(data).hexdigest()

    def to_rule(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SideFile) and (other.name, other.sha256) == (
            self.name,
            self.sha256,
        )

    def __hash__(self) -> int:
        return hash(self.sha256)

    def __repr__(self) -> str:
        return f"SideFile({self.name!r})"
