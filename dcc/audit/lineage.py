"""Follows columns through a run's renames, drops and additions."""

from __future__ import annotations

from collections.abc import Sequence

from dcc.audit.manifests import StepRecord
from dcc.errors import InputError, ReplayError, suggest
from dcc.model.schema import fold


class Lineage:
    """Gives each column the key that it had in the run."""

    def __init__(self, columns: Sequence[str], steps: Sequence[StepRecord]) -> None:
        names = {name: key for key, name in enumerate(columns)}
        self.width = next_key = len(columns)
        # By step number, the names that the step's findings and audit rows use.
        self.seen_by: dict[int, dict[str, int]] = {}
        self.inputs: dict[int, list[int]] = {}
        self.history: dict[int, list[str]] = {}
        for step in steps:
            before = self.seen_by[step.number] = names
            used = {
                *step.dropped,
                *step.renamed,
                *(name for inputs in step.added.values() for name in inputs),
            }
            if not used <= before.keys():
                raise ReplayError(
                    f"step {step.number} of the manifest names a column that it does not have.",
                    "MANIFEST_INVALID",
                )
            dropped = set(step.dropped)
            names = {
                step.renamed.get(name, name): key
                for name, key in before.items()
                if name not in dropped
            }
            notes = [(before[name], f"{name} dropped") for name in step.dropped]
            notes += [(before[old], f"{old} renamed to {new}") for old, new in step.renamed.items()]
            for name, inputs in step.added.items():
                names[name], self.inputs[next_key] = next_key, [before[source] for source in inputs]
                notes.append((next_key, f"{name} computed from {', '.join(inputs) or 'no column'}"))
                next_key += 1
            for key, note in notes:
                self.history.setdefault(key, []).append(f"Step {step.number}: {note}.")
        self.final = names

    def key_of(self, name: str) -> int:
        """The column that has, or last had, this name."""
        stages = [self.final, *reversed(self.seen_by.values())]
        for spell in (str, fold):
            for names in stages:
                if (
                    len(
                        keys := [key for known, key in names.items() if spell(known) == spell(name)]
                    )
                    == 1
                ):
                    return keys[0]
        hint = suggest(name, (known for names in stages for known in names), "columns")
        raise InputError(f"the run has no column '{name}'. {hint}", "COLUMN_UNKNOWN")

    def origins(self, key: int) -> set[int]:
        """A column and all that it was computed from."""
        found, pending = {key}, [key]
        while pending:
            fresh = set(self.inputs.get(pending.pop(), ())) - found
            found |= fresh
            pending += fresh
        return found
