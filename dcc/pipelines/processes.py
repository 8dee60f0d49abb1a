"""Runs one attempt of a step or a hook as a process group that cannot outlive it."""

from __future__ import annotations

import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Event

INTERRUPTED = "interrupted"
_POLL = 0.05
_GRACE = 2
# The guard leads the group, and kills it once its input closes: when we are done, or have died.
_GUARD = "trap '' TERM; read -r _; kill -s KILL 0"


def shell(command: str) -> list[str]:
    return ["/bin/sh", "-c", command]


def _outcome(process: subprocess.Popen[bytes], timeout: float | None, stop: Event) -> str | None:
    start = time.monotonic()
    while (code := process.poll()) is None:
        if stop.wait(_POLL):
            return INTERRUPTED
        if timeout is not None and time.monotonic() - start > timeout and process.poll() is None:
            return f"timed out after {timeout:g} s"
    if code:
        return f"exit status {code}" if code > 0 else f"killed by signal {-code}"
    return None


def run_process(
    arguments: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    log: Path,
    timeout: float | None,
    stop: Event,
) -> str | None:
    """Saves the output in `log`, and gives what went wrong, if anything did."""
    with (
        log.open("xb") as output,
        subprocess.Popen(shell(_GUARD), stdin=subprocess.PIPE, process_group=0) as guard,
    ):
        try:
            process = subprocess.Popen(
                arguments,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=folder,
                env=env,
                process_group=guard.pid,
            )
        except (OSError, ValueError) as error:
            return f"could not start: {error}"
        try:
            return _outcome(process, timeout, stop)
        finally:
            if process.poll() is None:
                with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(guard.pid, signal.SIGTERM)
                    process.wait(_GRACE)
            with suppress(ProcessLookupError):
                os.killpg(guard.pid, signal.SIGKILL)
            process.kill()
            process.wait()
