"""The files that a pipeline watches for, and what it remembers between restarts."""

from __future__ import annotations

import os
import stat
import time
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from dcc.history.database import reading, writing
from dcc.monitor.deliveries import UNFINISHED
from dcc.pipelines.definition import Pipeline
from dcc.pipelines.timing import seconds


def watched_files(pipeline: Pipeline) -> dict[Path, os.stat_result]:
    """The files that the pattern matches, oldest first."""
    found: dict[Path, os.stat_result] = {}
    if (watch := pipeline.file.trigger.watch) is None:
        return found
    for path in (pipeline.folder / watch.path).glob("*"):
        if fnmatch(path.name, watch.pattern) and not UNFINISHED.search(path.name):
            with suppress(OSError):  # It may be gone again.
                if stat.S_ISREG((status := path.stat()).st_mode):
                    found[path] = status
    return dict(sorted(found.items(), key=lambda entry: (entry[1].st_mtime_ns, entry[0])))


class Marks:
    """A pipeline's notes to itself: when it last fired, and which files it has checked."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        with reading(pipeline.history) as history:
            rows = history.query("SELECT * FROM pipeline_marks WHERE pipeline = ?", pipeline.name)
        self._marks: dict[str, str] = {row["subject"]: row["mark"] for row in rows}

    def get(self, subject: str) -> str | None:
        return self._marks.get(subject)

    def set(self, subject: str, mark: str) -> str:
        self._marks[subject] = mark
        with writing(self._pipeline.history) as history:
            statement = "INSERT OR REPLACE INTO pipeline_marks VALUES (?, ?, ?)"
            history.query(statement, self._pipeline.name, subject, mark)
        return mark


def _subject(path: Path) -> str:
    return f"file {os.fsencode(path.name)!r}"


class Inbox:
    """Hands out each new or changed file, once its size and time have settled."""

    def __init__(self, marks: Marks) -> None:
        self._marks = marks
        # Each waiting file's size and time, and since when it has had them.
        self.waiting: dict[Path, tuple[str, float]] = {}

    def look(self, pipeline: Pipeline, first_watched: float) -> Path | None:
        """The next file that is due. Those that were there before the very first look are not."""
        if (watch := pipeline.file.trigger.watch) is None:
            self.waiting = {}
            return None
        subject = f"watch {watch.path} {watch.pattern}"
        since = float(self._marks.get(subject) or self._marks.set(subject, str(first_watched)))
        now, waiting = time.monotonic(), {}
        for path, status in watched_files(pipeline).items():
            state = f"{status.st_size} {status.st_mtime_ns}"
            # A file that is moved in keeps its time of modification, but not that of change.
            if status.st_ctime >= since and self._marks.get(_subject(path)) != state:
                known = self.waiting.get(path)
                waiting[path] = known if known and known[0] == state else (state, now)
        self.waiting, settle = waiting, seconds(watch.settle)
        return next((path for path, (_, seen) in waiting.items() if now - seen >= settle), None)

    def checked(self, path: Path, state: str) -> None:
        self._marks.set(_subject(path), state)
