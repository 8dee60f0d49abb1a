"""Renders self-contained pages. Every value is escaped."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from dcc.errors import plural
from dcc.model.display import clipped


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "count": "{:,}".format,
        "plural": plural,
        "clip": lambda text: clipped(text or "", 200),
    }
    return environment


def load(template: str) -> jinja2.Template:
    """Compiles a template; a job may call this early, while it waits for other work."""
    return _environment().get_template(template)


def render(template: str, **values: Any) -> bytes:
    return load(template).render(**values).encode()
