"""What each type of check finds, in Simplified Chinese. Any other type keeps its own words."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from pathlib import PurePosixPath
from typing import Any

from dcc.checks.base import Check, figure

_MOST_LISTED = 8
_TYPES = {
    "integer": "整数",
    "number": "数值",
    "date": "日期",
    "datetime": "日期时间",
    "boolean": "布尔值",
    "text": "文本",
}
_METRICS = {
    "row_count": "记录数",
    "completeness": "完整率",
    "missing_rate": "缺失率",
    "distinct_count": "不同取值的个数",
    "mean": "均值",
    "sd": "标准差",
    "min": "最小值",
    "max": "最大值",
    "smallest_group_share": "最小组的占比",
}


def _listed(items: Iterable[object]) -> str:
    shown = [str(item) for item in items]
    rest = f" 等（共 {len(shown)} 项）" if len(shown) > _MOST_LISTED else ""
    return "、".join(shown[:_MOST_LISTED]) + rest


def _beyond(low: float | str | None, high: float | str | None) -> str:
    limits = (("小于", low), ("大于", high))
    return " 或".join(
        f"{word} {limit if isinstance(limit, str) else figure(limit)}"
        for word, limit in limits
        if limit is not None
    )


def _file(side_file: Any) -> str:
    return PurePosixPath(side_file.name).name


def _response_time(check: Any) -> str:
    limits = [] if check.min_seconds is None else [f"少于 {figure(check.min_seconds)} 秒"]
    if check.min_median_ratio:
        limits.append(f"少于作答时间中位数的 {check.min_median_ratio:.3g} 倍")
    return "或".join(limits)


def _score_anomaly(check: Any) -> str:
    within = f"在按 {_listed(check.group_vars)} 划分的组内，" if check.group_vars else ""
    if check.method == "iqr":
        return f"{within}超出上下四分位数 {figure(check.k)} 个四分位距以上"
    return f"{within}偏离均值超过 {figure(check.k)} 个标准差"


def _index(name: str) -> Callable[[Any], str]:
    return lambda check: f"{len(check.items)} 道题的{name}{_beyond(*check.limits)}"


def _lookup(check: Any) -> str:
    absent = f"{_listed(check.by or ())} 不在 {_file(check.table)} 中"
    return f"{absent}，或与其中的 {check.column} 不一致" if check._compares else absent


def _dependency(check: Any) -> str:
    if check.fill_only:
        return f"缺失，但可由 {_listed(check.by)} 相同的记录得知"
    return f"与 {_listed(check.by)} 相同的多数记录不一致"


def _codebook(check: Any) -> str:
    entry = check.entry
    parts = [
        entry.codes and f"缺失代码 {_listed(entry.codes)}",
        entry.recode and f"重新编码 {_listed(entry.recode)}",
        entry.type and f"转换为{_TYPES.get(entry.type, entry.type)}",
    ]
    return "；".join(part for part in parts if part)


FINDS: dict[str, Callable[[Any], str]] = {
    "range": lambda c: _beyond(c.min, c.max),
    "set": lambda c: f"不在允许的取值（{_listed(c.values)}）之内",
    "expr": lambda c: f"满足 {c.expr}",
    "skip_logic": lambda c: (
        f"{c.when.variable} 为 {_listed(c.when.answers)} 时无需作答 {_listed(c.then_not_required)}"
    ),
    "missing_items": lambda c: f"{len(c.items)} 道题中缺失超过 {figure(100 * c.max_prop)}%",
    "straightlining": lambda c: f"{len(c.items)} 道题中至少连续 {c.max_run} 题作答相同",
    "trap_items": lambda c: f"至少 {c.max_failed} 道注意力检查题（{_listed(c.traps)}）未通过",
    "response_time": _response_time,
    "score_anomaly": _score_anomaly,
    "required": lambda c: "缺失",
    "pattern": lambda c: f"不符合格式 {c.regex}",
    "type": lambda c: f"不是{_TYPES[c.as_]}" + (f"（格式为 {c.format}）" if c.format else ""),
    "unique": lambda c: f"{_listed(c.variables)} 与其他记录重复",
    "metric": lambda c: _METRICS[c.of] + _beyond(c.min, c.max),
    "lookup": _lookup,
    "dependency": _dependency,
    "combined": lambda c: f"被 {_listed(c.checks)} 中至少 {c.at_least} 项检查发现",
    "irv": _index("个体作答变异（IRV）"),
    "even_odd": _index("奇偶一致性"),
    "synonyms": _index("心理测量同义题相关"),
    "antonyms": _index("心理测量反义题相关"),
    "mahalanobis": lambda c: (
        f"{len(c.items)} 道题的马氏距离平方大于 {c.limits.high:.5g}（置信水平 {figure(c.confidence)}）"
    ),
    "lake_view": lambda c: f"出现在视图 {c.view_name} 中",
    # The checks that steps make.
    "derive": lambda c: c.describe(),
    "codebook": _codebook,
    "corrections": lambda c: f"{_file(c.file)} 中的更正决定",
    "map_forms": lambda c: (
        f"按 {_file(c.file)} 将 {len(c.forms)} 个版本映射到 {len(c.masters)} 道题"
    ),
    "form_sources": lambda c: "数据中缺少的来源列",
    "missing_reasons": lambda c: "各缺失单元格的缺失原因",
    "score": lambda c: f"按 {_file(c.file)} 对 {len(c.items)} 道题计分",
}


def describe(check: Check) -> str | None:
    return FINDS[check.type](check) if check.type in FINDS else None
