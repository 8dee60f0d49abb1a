"""A Dask cluster as an executor."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from dcc.errors import InputError
from dcc.runtime.workers import available_cores


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """A client of the scheduler at `address`, or for `local` of new processes on this machine."""
    try:
        import distributed
    except ImportError:
        raise InputError(
            "a cluster needs Dask. Install dcc with the extra `dask`.", "MISSING_EXTRA"
        ) from None
    with ExitStack() as stack:
        scheduler: Any = address
        if address == "local":
            scheduler = stack.enter_context(
                distributed.LocalCluster(
                    n_workers=available_cores(),
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address=None,
                    silence_logs=logging.CRITICAL,
                )
            )
        try:
            client = distributed.Client(scheduler, set_as_default=False, timeout=10)
        except (OSError, ValueError) as error:
            message = f"no Dask scheduler answers at {address}. Give its address as tcp://HOST:PORT, or `local`."
            raise InputError(message, "CLUSTER") from error
        yield stack.enter_context(client)
