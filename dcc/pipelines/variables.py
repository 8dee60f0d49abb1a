"""Environment variables in a pipeline file, and the secrets that they are for."""

from __future__ import annotations

import re
from collections.abc import Mapping
from string import Template

from dcc.errors import InputError, RuleError
from dcc.model.cells import MASKED

# An address or a password, up to the end of the value that a message quotes.
_SECRET = re.compile(r"(://|password\s*=).+?(?='\.?(?: |$)|$)", re.IGNORECASE | re.DOTALL)


def expanded(text: str, env: Mapping[str, str], *, secret: bool = False) -> str:
    """With each `$NAME` or `${NAME}` replaced by that variable, which must be set."""
    template = Template(text)
    if unset := [name for name in template.get_identifiers() if name not in env]:
        # In a password or a token, what follows a `$` may be the rest of it.
        name = MASKED if secret and text.strip("${}") != unset[0] else unset[0]
        message = f"the environment variable {name} is not set. For a plain `$`, write `$$`."
        raise InputError(message, "OPTION")
    return template.safe_substitute(env)


def without_secrets(error: RuleError) -> RuleError:
    """A fault of a pipeline file may quote a webhook or a catalog that is in the wrong place."""
    message, *problems = (_SECRET.sub(rf"\1{MASKED}", t) for t in (error.message, *error.problems))
    return RuleError(message, error.code, problems)
