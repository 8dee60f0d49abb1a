"""Check types that other installed packages provide, through the entry point group `dcc.checks`."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

from dcc.checks.base import Check
from dcc.errors import RuleError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint, EntryPoints

GROUP = "dcc.checks"


class Plugin(NamedTuple):
    """The package that a check type comes from."""

    distribution: str
    version: str


def installed() -> EntryPoints:
    """Read from the packages' metadata, which imports none of them."""
    from importlib.metadata import entry_points

    return entry_points(group=GROUP)


def _canonical(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()


def _package(entry: EntryPoint) -> Plugin:
    assert entry.dist is not None
    return Plugin(entry.dist.name, entry.dist.version)


def load_plugin(name: str, allowed: Collection[str] | None) -> tuple[type[Check], Plugin] | None:
    """The class of an installed type; None if no package has it.

    `allowed` names types or distributions, and None allows all. Nothing else is imported.
    """
    entries = list(installed().select(name=name))
    if not entries:
        return None
    if len(entries) > 1:
        rivals = " and ".join(sorted(_package(entry).distribution for entry in entries))
        raise RuleError(f"{rivals} both provide '{name}'. Uninstall one.", "PLUGIN_BROKEN")
    plugin = _package(entries[0])
    source = f"the check type '{name}' of the package {plugin.distribution} {plugin.version}"
    if allowed is not None and not (
        name in allowed or _canonical(plugin.distribution) in map(_canonical, allowed)
    ):
        raise RuleError(
            f"{source} would run that package's code. If you trust it, "
            f"allow it with --allow-plugin {plugin.distribution}.",
            "PLUGIN_NOT_ALLOWED",
        )
    try:
        found = entries[0].load()
    except Exception as error:
        raise RuleError(f"{source} cannot be imported: {error!r}", "PLUGIN_BROKEN") from error
    is_check = isinstance(found, type) and issubclass(found, Check)
    if not is_check or found.__struct_config__.tag != name:
        raise RuleError(f'{source} must be a dcc.checks.Check with tag="{name}"', "PLUGIN_BROKEN")
    return found, plugin
