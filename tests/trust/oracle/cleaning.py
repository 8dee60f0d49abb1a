"""Steps of checks and their actions, applied to a table of texts."""

from collections import Counter
from typing import NamedTuple

from trust.oracle.cells import Cell, spelled
from trust.oracle.checks import findings, recoded
from trust.oracle.expressions import Evaluator


class Refused(Exception):
    """The planner must refuse these rules on this table."""


class Unreadable(Exception):
    """A check can read no value of a column, so the run must stop."""


class Cleaning(NamedTuple):
    # Each is (step, check id, row, variable, value, status).
    dispositions: list
    # Each is (step, check id, row, variable, old value, new value).
    audit: list
    # The records that are kept, by row number.
    kept: dict


def clean(table, steps, missing=None):
    """`table` is a list of records, each of which maps column names to text or None."""
    done = Cleaning([], [], {row: dict(record) for row, record in enumerate(table, 1)})
    for number, checks in enumerate(steps, 1):
        records = {
            row: {name: Cell(raw, missing) for name, raw in record.items()}
            for row, record in done.kept.items()
        }
        step, found = _Step(records), {}
        for check in checks:
            found[check["id"]] = findings(check, records, found)
            _stop_if_unreadable(check, found[check["id"]], records)
        for check in checks:
            for finding in found[check["id"]]:
                place = (number, check["id"], finding.row, finding.variable)
                is_cell = finding.row and finding.variable
                value = records[finding.row][finding.variable].raw if is_cell else None
                status = step.act(check.get("action"), finding)
                done.dispositions.append((*place, value, status))
                if status == "changed":
                    done.audit.append((*place, value, step.changes[place[2:]]))
                elif status in ("excluded", "flagged"):
                    done.audit.append((*place, None, None))
        for (row, name), new in step.changes.items():
            done.kept[row][name] = new
        for row in step.excluded:
            del done.kept[row]
    return done


def _stop_if_unreadable(check, found, records):
    if isinstance(check.get("action"), dict):
        return
    met = {
        (f.row, f.variable)
        for f in found
        if f.unreadable or (check["type"] == "range" and records[f.row][f.variable].no_number)
    }
    for name, count in Counter(name for _, name in met).items():
        if count > 1 and all(record[name].number is None for record in records.values()):
            raise Unreadable(name)


class _Step:
    def __init__(self, records):
        self.records, self.changes, self.excluded = records, {}, set()

    def act(self, action, finding):
        if action is None or finding.unreadable:
            return "unhandled"
        if action == "flag":
            return "flagged"
        if finding.row is None:
            raise Refused("only flag applies to a table")
        self.doubtful = finding.doubtful
        status = self._exclude(finding) if action == "exclude" else self._change(action, finding)
        if self.doubtful and status in ("changed", "excluded"):
            raise Refused("a token would be taken as missing")
        return status

    def _exclude(self, finding):
        if finding.row in self.excluded:
            return "skipped"
        self.excluded.add(finding.row)
        return "excluded"

    def _change(self, action, finding):
        if finding.variable is None:
            raise Refused("a cell action on a record")
        record, place = self.records[finding.row], (finding.row, finding.variable)
        cell = record[finding.variable]
        if action == "set_na":
            new = None
        elif action == "repair":
            new = finding.suggestion
        elif "recode" in action:
            try:
                new = recoded(cell, action["recode"])
            except KeyError:
                raise Refused("the recode misses a value") from None
        else:
            evaluate = Evaluator(record | {"value": cell}, list(self.records.values()))
            new = spelled(evaluate(action["set"]))
            literally = Evaluator(evaluate.record, evaluate.records, tokens_missing=False)
            self.doubtful |= new != spelled(literally(action["set"]))
            if evaluate.unreadable:
                return "unhandled"
        if finding.row in self.excluded or new == cell.raw:
            return "skipped"
        if place not in self.changes:
            self.changes[place] = new
            return "changed"
        if self.changes[place] != new:
            raise Refused("two values for one cell")
        return "skipped"
