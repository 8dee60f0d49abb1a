"""A config's rules on cells and keys, as dcc's own checks."""

from __future__ import annotations

from collections.abc import Iterator

import msgspec
import numpy as np

from dcc.checks.base import Check, Context
from dcc.checks.registry import check_class
from dcc.checks.results import Hits
from dcc.model.arrays import Mask
from dcc.model.batch import Batch, Overlay
from dcc.model.cells import TOKENS
from dcc.model.dictionary import Dictionary
from dcc.monitor.config import Config
from dcc.monitor.deliveries import layout
from dcc.monitor.keys import ColumnRules
from dcc.monitor.loading import Folder, load_config
from dcc.monitor.values import Values
from dcc.ruleset.model import RuleFile, Ruleset


def _check(kind: str, name: str, **keys: object) -> Check:
    return check_class(kind)(id=name, severity="fail", **keys)  # type: ignore[arg-type]


def cell_checks(column: str, rules: ColumnRules) -> dict[str, Check]:
    """The checks that a column's rules ask for, by the monitor's id."""
    wanted: dict[str, tuple[str, dict[str, object]]] = {}
    if rules.allowed_values is not None:
        wanted["QC-09"] = "set", {"values": rules.allowed_values}
    if rules.min_value is not None or rules.max_value is not None:
        wanted["QC-10"] = "range", {"min": rules.min_value, "max": rules.max_value}
    if rules.pattern is not None:
        # A config's pattern is a search, and the check's must match the whole text.
        wanted["QC-13"] = "pattern", {"regex": f"(?s:.*)(?:{rules.pattern})(?s:.*)"}
    return {
        check_id: _check(kind, f"{check_id} {column}", variable=column, **keys)
        for check_id, (kind, keys) in wanted.items()
    }


def breaking(check: Check, values: Values) -> Mask:
    """The values that a cell check finds. Missing ones and non-numbers have other checks."""
    column = values.column
    batch = Batch(
        Dictionary((column,), column.key + 1), lambda _: values, Overlay(), 1, values.size
    )
    found = np.zeros(values.size, bool)
    for hits in check.evaluate(batch, Context({})):
        if isinstance(hits, Hits) and hits.code != "INVALID_NUMERIC":
            found[hits.places] = True
    return found & ~values.missing


def _checks(config: Config) -> Iterator[Check]:
    for column, rules in config.columns.items():
        yield from cell_checks(column, rules).values()
    if key := config.keys.key_columns:
        yield _check("unique", "QC-12", variables=key)
        yield _check("required", "QC-12 missing", variables=key)


def ruleset(name: str, config_dir: Folder = "config") -> Ruleset:
    """The config's cell and key checks, with its layout, for `dcc.detect`."""
    config = load_config(name, config_dir)
    keys = config.keys
    missing = TOKENS if keys.missing is None else keys.missing
    file = RuleFile(
        description=keys.description,
        read=msgspec.structs.replace(
            layout(keys), missing={"*": TOKENS, **missing} if isinstance(missing, dict) else missing
        ),
        sensitive=keys.sensitive or None,
        checks=tuple(_checks(config)),
    )
    return Ruleset(file, config.file)
