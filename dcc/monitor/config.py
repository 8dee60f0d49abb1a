"""A dataset's settings, as the checks use them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from dcc.errors import RuleError
from dcc.model.dictionary import Column, Dictionary
from dcc.monitor.keys import (
    ColumnRules,
    DatasetKeys,
    SharedRules,
    TableRules,
    keys_of,
)
from dcc.ruleset.model import Ruleset


@dataclass(frozen=True)
class Config:
    """A dataset's settings, with the global ones folded in."""

    name: str
    file: str
    keys: DatasetKeys
    rules: TableRules
    columns: Mapping[str, ColumnRules]
    cleaning: Ruleset | None = None

    def rules_for(self, column: str) -> ColumnRules:
        return self.columns.get(column) or rules_of_column(self.rules, {})

    def bound(self, dictionary: Dictionary) -> Config:
        """With the names spelled as this header has them, where only case or spaces differ."""

        def spelled(name: str) -> str:
            return found[0] if len(found := dictionary.matches(name)) == 1 else name

        keys = msgspec.structs.replace(
            self.keys,
            key_columns=tuple(dict.fromkeys(map(spelled, self.keys.key_columns))),
            column_types={spelled(name): pin for name, pin in self.keys.column_types.items()},
        )
        return replace(self, keys=keys, columns={spelled(n): r for n, r in self.columns.items()})

    def hidden(self, dictionary: Dictionary) -> frozenset[str]:
        """The columns that the config, or the rule file of `clean`, calls sensitive."""
        more = self.cleaning.file.sensitive if self.cleaning else None
        names = (*self.keys.sensitive, *(more or ()))
        return frozenset(column for name in names for column in columns_meant(dictionary, name))


def schema_of(names: Iterable[str]) -> Dictionary:
    columns = tuple(Column(key=key, name=name) for key, name in enumerate(names))
    return Dictionary(columns, len(columns))


def columns_meant(dictionary: Dictionary, name: str) -> tuple[str, ...]:
    """The columns of a name, a span or a pattern; none if the header lacks them."""
    try:
        return tuple(dictionary.matches(name)) or dictionary.expand([name])
    except RuleError:
        return ()


def rules_of_column(table: TableRules, own: Mapping[str, Any]) -> ColumnRules:
    return ColumnRules(**{key: getattr(table, key) for key in keys_of(SharedRules)} | dict(own))
