"""Actions that change no cell."""

from __future__ import annotations

from dcc.actions.base import Action


class Flag(Action):
    """Logs the finding and changes nothing. The only action for a group or table finding."""

    name = "flag"


class Exclude(Action):
    """Moves the record to the excluded file."""

    name = "exclude"
