"""Durations and schedules, as people write them."""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from dcc.errors import RuleError

_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1, "ms": 0.001, "": 1}
_NUMBER = r"\d{1,9}(?:\.\d+)?"
_LONGEST = 3650 * _UNITS["d"]
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
}
EVERY = "@every"


def seconds(duration: str) -> float:
    """The length of `90`, `90s` or `1h30m`."""
    if re.fullmatch(rf"{_NUMBER}|({_NUMBER}(ms|[dhms]))+", duration):
        parts = re.findall(rf"({_NUMBER})(ms|[dhms]?)", duration)
        if 0 < (total := sum(float(number) * _UNITS[unit] for number, unit in parts)) <= _LONGEST:
            return total
    raise RuleError(f"'{duration}' is no duration up to ten years. Write one like 45s or 1h30m.")


def time_zone(name: str | None) -> tzinfo:
    """The named zone, or this machine's."""
    if name is None:
        from tzlocal import get_localzone

        return get_localzone()
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise RuleError(f"there is no time zone '{name}'. Write one like Europe/Oslo.") from None


def next_firing(schedule: str, last: datetime, zone: tzinfo = UTC) -> datetime:
    """When a schedule is next due after it fired at `last`."""
    if schedule.startswith(EVERY):
        return last + timedelta(seconds=seconds(schedule.removeprefix(EVERY).strip()))
    from cronsim import CronSim, CronSimError

    cron = _NICKNAMES.get(schedule, schedule)
    if len(cron.split()) != 5:
        known = ", ".join(_NICKNAMES)
        raise RuleError(f"'{schedule}' is not five cron fields, {known} or like '{EVERY} 1h30m'.")
    try:
        return next(CronSim(cron, last.astimezone(zone))).astimezone(UTC)
    except (CronSimError, StopIteration) as error:
        raise RuleError(
            f"'{schedule}' never fires: {str(error).lower() or 'no such day'}."
        ) from None
