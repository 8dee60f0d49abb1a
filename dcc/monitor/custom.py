"""Checks that the user wrote in Python."""

from __future__ import annotations

import runpy
import traceback
from collections.abc import Mapping

import msgspec
import pyarrow as pa

from dcc.errors import RuleError
from dcc.monitor.profiles import Delivery
from dcc.monitor.results import CheckResult


def custom_results(path: str, delivery: Delivery) -> list[CheckResult]:
    """What the file's `custom_checks(table)` returns. Any fault in it is an error."""
    table = delivery.scan.dataset.table
    try:
        function = runpy.run_path(path).get("custom_checks")
        if not callable(function):
            raise RuleError(f"{path} must define `custom_checks(table)`.", "CUSTOM_CHECKS")
        given = function(table)
        if given is None:
            raise RuleError(f"{path}: `custom_checks` must return a list.", "CUSTOM_CHECKS")
        given = given.to_pylist() if isinstance(given, pa.Table) else given
        items = [given] if isinstance(given, Mapping | CheckResult) else list(given)
    except RuleError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = "".join([f":{frame.lineno}" for frame in frames if frame.filename == path][-1:])
        # An exception may quote a cell.
        reason = type(error).__name__ + ("" if delivery.hidden else f": {error}")
        raise RuleError(
            f"{path}{line}: the custom checks failed: {reason}", "CUSTOM_CHECKS"
        ) from error
    try:
        return msgspec.convert(msgspec.to_builtins(items, enc_hook=str), list[CheckResult])
    except msgspec.ValidationError as error:
        message = f"{path}: `custom_checks` must return a list of results. {error}."
        raise RuleError(message, "CUSTOM_CHECKS") from None
