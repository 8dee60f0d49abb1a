"""The shipped example, run from start to end."""

from __future__ import annotations

import os
from pathlib import Path

from dcc.errors import InputError
from dcc.jobs.cleaning import Run, run

_FILES = ("responses.csv", "rules.yaml")


def shipped_rulesets() -> Path:
    """`rulesets/` is inside the package once installed, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    return package / "rulesets" if (package / "rulesets").is_dir() else package.parent / "rulesets"


def demo(folder: str | os.PathLike[str]) -> Run:
    """Copy a small synthetic survey and its rules into `folder`, and clean it into `folder/run`."""
    folder = Path(folder)
    for name in (*_FILES, "run"):
        if os.path.lexists(folder / name):
            raise InputError(
                f"{folder / name} already exists, and dcc never replaces anything. "
                "Choose another folder.",
                "OUTPUT_EXISTS",
            )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in _FILES:
            (folder / name).write_bytes((shipped_rulesets() / "demo" / name).read_bytes())
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror}.", "OUTPUT_FAILED") from error
    return run(folder / "responses.csv", folder / "rules.yaml", folder / "run")
