"""Settings for the whole process, which the command may make but a library may not."""

from __future__ import annotations

import gc
import os
import signal
import sys
import warnings

from dcc.cli.terminal import say


def tune_process() -> None:
    # dcc brings its own threads; starting those of NumPy's BLAS would only cost time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)
    warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
    # Termination then unwinds like Ctrl-C, which removes unfinished output.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")


class _WithoutPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ImportError(name)


def load_arrow() -> None:
    """Imports pyarrow, hiding pandas while it looks for it: loading that takes a third of a second."""
    if "pyarrow" in sys.modules:
        return
    sys.meta_path.insert(0, hider := _WithoutPandas())
    try:
        import pyarrow as pa

        pa.array([0])
    finally:
        sys.meta_path.remove(hider)
