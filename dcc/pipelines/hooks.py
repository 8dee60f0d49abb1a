"""Tells someone how a run ended, by a command or a webhook."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from dcc.errors import InputError, plural
from dcc.pipelines.definition import expand_variables, seconds
from dcc.pipelines.run_history import PipelineRun, log_path
from dcc.pipelines.steps import RunContext, run_process, shell

_COMMAND_TIMEOUT, _WEBHOOK_TIMEOUT = "5m", "10s"


def _message(run: PipelineRun) -> str:
    """Names from the pipeline file, and counts. Errors are left out, since they may quote cells."""
    facts = [] if run.rows is None else [plural(run.rows, "row")]
    facts += [] if run.completeness_pct is None else [f"{run.completeness_pct}% complete"]
    facts += [] if run.outliers is None else [plural(run.outliers, "outlier")]
    lines = [f"{run.pipeline}: run {run.run_id} {run.status}.", ", ".join(facts)]
    lines += [f"Failed steps: {', '.join(run.failed_steps)}"] if run.failed_steps else []
    return "\n".join(filter(None, lines))


def _post(address: str, env: Mapping[str, str], text: str, timeout: float) -> str | None:
    """What went wrong, in words that never hold the address: it is a secret."""
    from http.client import HTTPException
    from urllib.error import HTTPError
    from urllib.request import HTTPRedirectHandler, Request, build_opener

    class NoRedirect(HTTPRedirectHandler):
        # Following one would turn the POST into a GET, and lose the message unnoticed.
        def redirect_request(self, *_: Any) -> None:
            return None

    try:
        address = expand_variables(address, env, secret=True)
        if not address.lower().startswith(("https://", "http://")):
            return "the webhook's address must start with https:// or http://"
        body = json.dumps({"text": text}).encode()
        request = Request(address, body, {"Content-Type": "application/json"})
        build_opener(NoRedirect).open(request, timeout=timeout).close()
    except InputError as error:
        return error.message
    except HTTPError as error:
        error.close()
        return f"the webhook answered with status {error.code}"
    except (OSError, HTTPException, ValueError) as error:
        reason = getattr(error, "reason", error)
        return f"the webhook was not reached ({type(reason).__name__})"
    return None


def call_hook(run: PipelineRun, context: RunContext) -> str | None:
    """Calls the hook for the run's status, if there is one, and gives what went wrong."""
    name = "on_success" if run.ok else "on_failure"
    if (hook := getattr(context.pipeline.file, name)) is None:
        return None
    env = context.environment({step.step: step for step in run.steps})
    env |= {"DCC_RUN_STATUS": run.status, "DCC_FAILED_STEPS": ",".join(run.failed_steps)}
    log, errors = log_path(context.folder, name, 1), []
    if hook.command:
        timeout = hook.timeout or _COMMAND_TIMEOUT
        errors.append(run_process(shell(hook.command), context, env, log, timeout))
    if hook.webhook:
        timeout = seconds(hook.timeout or _WEBHOOK_TIMEOUT)
        errors.append(_post(hook.webhook, env, _message(run), timeout))
        with log.open("a", encoding="utf-8") as file:
            print(errors[-1] or "The webhook took the message.", file=file)
    return "; ".join(filter(None, errors)) or None
