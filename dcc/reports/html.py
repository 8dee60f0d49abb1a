"""Renders self-contained pages. Every value is escaped."""

from __future__ import annotations

import base64
import hashlib
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from dcc.errors import plural
from dcc.model.display import clipped, printable
from dcc.reports import charts

_TEMPLATES = Path(__file__).with_name("templates")


def clip(text: str | None, most: int = 200) -> str:
    return printable(clipped(text or "", most))


def percent(part: float, whole: float) -> str:
    """To one decimal, but never rounded to none or to all."""
    share = 100 * part / whole if whole else 0
    if 0 < share < 0.1:
        return "<0.1%"
    return ">99.9%" if 99.9 < share < 100 else f"{share:.1f}%".replace(".0%", "%")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        # Folding constants takes longer than it saves in a page that is rendered once.
        optimized=False,
    )
    environment.filters |= {
        "count": "{:,}".format,
        "plural": plural,
        "clip": clip,
        "percent": percent,
    }
    script = (_TEMPLATES / "page.js").read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals |= {
        "charts": charts,
        "style_sheet": Markup((_TEMPLATES / "page.css").read_text("utf-8")),
        "script": Markup(script),
        "script_hash": f"sha256-{digest}",
    }
    return environment


def load(template: str) -> jinja2.Template:
    """Compiles a template; a job may call this early, while it waits for other work."""
    return _environment().get_template(template)


def render(template: str, **values: Any) -> bytes:
    """A template that extends page.html, whose first lines explain the classes and filters."""
    return load(template).render(**values).encode(errors="replace")
