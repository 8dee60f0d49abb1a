"""What can be done about a finding."""

from dcc.actions.base import ACTIONS, Action, CellAction, Targets
from dcc.actions.cell import Recode, Repair, SetNa, SetValue
from dcc.actions.record import Exclude, Flag

__all__ = [
    "ACTIONS",
    "Action",
    "CellAction",
    "Exclude",
    "Flag",
    "Recode",
    "Repair",
    "SetNa",
    "SetValue",
    "Targets",
]
