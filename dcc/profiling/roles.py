"""Which column is the id, which the duration, and which hold personal details."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from dcc.engine.dataset import Dataset
from dcc.engine.ids import id_faults
from dcc.profiling.columns import Profile
from dcc.runtime.workers import Runtime

# Patterns for a name's words, joined by spaces. Earlier ones are stronger evidence.
_ID_NAMES = (
    r"^(response|respondent|record|case|participant|subject|person|submission|row)? ?(uu|gu)?id$",
    r"\b(uu|gu)?id\b|^[a-z]id$|^[^ ]+ (key|no|nr)$|编号|序号",
    r"^(key|index|record|respondent|case|participant|subject|serial|row)( ?(number|num|no))?$",
)
_DURATION_NAMES = (
    r"^(total |survey |interview )?duration\b",
    r"\b(total|completion|response|interview|survey) ?time\b|\btime ?(total|taken|spent|sum)\b",
    r"\b(duration|elapsed|seconds|secs|dauer)\b|用时|时长|所用时间",
)
_PERSONAL_NAMES = (
    r"\b(e ?mail|(tele)?phone|mobile)( ?(address|number|no))?$|^ip$|\bip ?address\b|\bssn\b|\bdob\b"
    r"|\b(first|last|full|sur|given|family) ?name\b|\bbirth ?date\b|\bdate of birth\b|姓名|手机号|身份证"
)
# Fewer values than this may all differ by chance.
_FEWEST_FOR_UNNAMED_ID = 20
# Each try is a pass over the data.
_MOST_TRIES = 3
_MOST_FAULTY_IDS = 0.1


class Id(NamedTuple):
    name: str
    missing: int
    repeated: int


def _by_name(profiles: Sequence[Profile], patterns: Sequence[str]) -> list[Profile]:
    names = [" ".join(profile.name_parts) for profile in profiles]
    places = (p for rule in patterns for p, name in enumerate(names) if re.search(rule, name))
    return [profiles[place] for place in dict.fromkeys(places)]


def find_id(dataset: Dataset, profiles: Sequence[Profile], runtime: Runtime) -> Id | None:
    """The likeliest column that tells records apart, but for a few faults at most."""
    records = dataset.n_rows
    fewest = max(1, records - max(_MOST_FAULTY_IDS * records, records >= 4))
    possible = [
        p for p in profiles if not p.fractions and min(p.filled, p.distinct or records) >= fewest
    ]
    candidates = _by_name(possible, _ID_NAMES)[:_MOST_TRIES]
    for profile in candidates:
        found = _id(dataset, profile, runtime)
        if records - found.missing - found.repeated >= fewest:
            return found
    # A name that says nothing needs more from its values: first in the table, and faultless.
    first = next((p for p in possible if p.name == dataset.columns[0] and not p.spaces), None)
    if first and first not in candidates and records >= _FEWEST_FOR_UNNAMED_ID:
        found = _id(dataset, first, runtime)
        return None if found.missing or found.repeated else found
    return None


def _id(dataset: Dataset, profile: Profile, runtime: Runtime) -> Id:
    faulty = id_faults(dataset.with_ids([profile.name]), runtime).ids
    return Id(profile.name, faulty.null_count, len(faulty) - faulty.null_count)


def find_duration(profiles: Sequence[Profile]) -> Profile | None:
    numeric = [p for p in profiles if p.mostly_numbers and len(p.numbers) > 1]
    return next(iter(_by_name(numeric, _DURATION_NAMES)), None)


def find_personal(profiles: Sequence[Profile]) -> list[str]:
    """The columns that are named for personal details, or that hold email addresses."""
    named = {profile.name for profile in _by_name(profiles, [_PERSONAL_NAMES])}
    return [p.name for p in profiles if p.name in named or 2 * p.emails > p.filled]
