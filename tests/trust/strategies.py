"""Generated tables, rules and dialects."""

import os

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from trust.oracle.expressions import COMPARISONS, cell, spelled

one_of, pick = st.one_of, st.sampled_from
NUMERIC, TEXTUAL = ["a", "b", "c"], ["t", "g"]
NAMES = ["id", *NUMERIC, *TEXTUAL]

SMALL = ["0", "1", "1", "2", "3", "3.0", "007", "10.50", "-0.25", "-99", " 4 ", "2e1", "+2", "-0"]
SMALL += ["0.1", "0.2", "0.30", "2.9"]
NARROW_EDGES = ["127", "128", "-128", "-129", "255", "32768", "2147483648"]
WIDE_EDGES = [2**53, 2**53 + 1, 2**63 - 2, 2**63 - 1, -(2**63), 1 - 2**63]
NO_NUMBERS = [None, None, " ", "NA", "NaN", "n/a", "inf", "-inf", "0x1F", "4E999", "1 2"]
WORDS = [None, "x", "x", "X", " x", "y", "NA", "é", "e\u0301", 'a"b', "a,b;c\td", "a\r\nb", "a\nb"]


def examples(quick):
    """Seeded and quick; or, with DCC_TEST_EXAMPLES=N, N examples from a fresh seed.

    Only the long run shrinks a failing example, which takes minutes.
    """
    if count := os.environ.get("DCC_TEST_EXAMPLES"):
        return settings(max_examples=int(count), derandomize=False, print_blob=True)
    return settings(max_examples=quick, phases=[Phase.generate])


def seeds(quick):
    """Runs a test once for each `seed`; with DCC_TEST_EXAMPLES=N, for N of them."""
    return pytest.mark.parametrize("seed", range(int(os.environ.get("DCC_TEST_EXAMPLES", quick))))


@st.composite
def tables(draw, wide=False):
    """Each column draws on a few values only, so that ties, runs and empty columns are common."""
    integers = ["1", "2", None, *NARROW_EDGES, *(map(str, WIDE_EDGES) if wide else ())]
    pools = pick([SMALL, [*SMALL, *NARROW_EDGES, *NO_NUMBERS], integers, [*integers, *NO_NUMBERS]])
    columns = {name: draw(pools) for name in NUMERIC} | dict.fromkeys(TEXTUAL, WORDS)
    cells = {
        name: pick(draw(st.lists(pick(pool), min_size=2, max_size=5)))
        for name, pool in columns.items()
    }
    size = draw(pick([9, 14, 9, 5, 5, 2, 1, 0]))
    records = draw(st.lists(st.fixed_dictionaries(cells), min_size=size, max_size=size))
    return [
        {"id": f"R{row}"} | {name: record[name] for name in columns}
        for row, record in enumerate(records, 1)
    ]


def _node(names, *operands):
    return st.tuples(pick(names), *operands)


def _literal(*values):
    return _node(["literal"], pick(values))


def numbers(depth, columns=NUMERIC):
    leaves = one_of(pick(columns).map(cell), _literal(0, 1, 2, 3, -1, 0.5, 0.1, 127, 128))
    if not depth:
        return leaves
    inner = st.deferred(lambda: numbers(depth - 1, columns))
    return one_of(
        leaves,
        _node(["+", "-", "pmin", "pmax"], inner, inner),
        _node(["*", "%", "//"], inner, _literal(2, 3, -2, 0.1)),
        # Rounded at once, since a difference would show digits that are not specified.
        _node(["round"], _node(["/"], inner, _literal(2, 3, -2, 0.1)), _literal(2)),
        _node(["negative", "abs", "round", "floor", "ceiling"], inner),
        _node(["^"], _node(["floor"], _node(["%"], inner, _literal(16))), _literal(2)),
        _node(["coalesce"], pick(columns).map(cell), _literal(0, 3)),
        _node(["if_else"], st.deferred(lambda: conditions(depth - 1)), inner, _literal(1, 2.5)),
        _node(["min", "max", "median", "sum"], pick(NUMERIC).map(cell)),
        _node(["length"], texts(0)),
    )


def texts(depth, columns=TEXTUAL):
    leaves = pick(columns).map(lambda name: cell(name, "text"))
    if not depth:
        return leaves
    inner = texts(depth - 1, columns)
    return one_of(
        leaves,
        _node(["upper", "lower", "trim"], inner),
        _node(["substr"], inner, _literal(1), _literal(1, 9)),
        _node(["coalesce"], inner, _literal("none")),
    )


def conditions(depth):
    leaves = one_of(
        _node(list(COMPARISONS), numbers(depth), _node(["+"], numbers(depth), _literal(0))),
        _node(list(COMPARISONS), numbers(depth), _literal(1, 3, 127, -128, 0.3)),
        _node(["==", "!="], texts(depth), _literal("x", "NA", "é")),
        _node(["in", "not in"], texts(depth), _literal(["x", "é"], ["NA"])),
        _node(["in", "not in"], _node(["abs"], numbers(depth)), _literal([1, 3], [128, 0.25])),
        _node(["matches"], texts(depth), _literal("^x", "b$", "[A-Z]")),
        _node(["is_missing"], one_of(texts(0), pick(NUMERIC).map(cell))),
    )
    if not depth:
        return leaves
    inner = st.deferred(lambda: conditions(depth - 1))
    return one_of(leaves, _node(["and", "or", "xor"], inner, inner), _node(["not"], inner))


def _some(names, least=1):
    return st.lists(pick(names), min_size=least, max_size=3, unique=True)


def _check(kind, actions, **keys):
    drawn = {key: pick(value) if isinstance(value, list) else value for key, value in keys.items()}
    return st.fixed_dictionaries({"type": st.just(kind), "action": actions} | drawn)


ON_RECORDS = pick(["exclude", "flag", "exclude", None])
ON_CELLS = one_of(
    pick(["set_na", "flag", "exclude", "set_na", None]),
    pick([{"set": ("literal", "3")}, {"set": ("literal", 'new, "quoted"')}]),
    pick([{"recode": {"1": "one", "3": "3", "x": "y", "128": None, "-99": "0", "y": "x"}}]),
)
# A cell that is merely passed on keeps its spelling, so each value goes through arithmetic.
COMPUTED = _node(["+"], numbers(1, ["value"]), _literal(1))
ON_NUMBERS = one_of(ON_CELLS, st.fixed_dictionaries({"set": COMPUTED}))
ON_TEXTS = one_of(ON_CELLS, st.fixed_dictionaries({"set": texts(1, ["value"])}))
BOOLEANS = [True, False]


def exact_checks(on_numbers=ON_CELLS):
    """Those that only compare, and so owe exact answers at the edges of int64 too."""
    return one_of(
        _check("range", on_numbers, variables=_some(NUMERIC), min=[-128, 0, 1.5], max=[3, 127]),
        _check("range", on_numbers, variable=NUMERIC, max=[128, *WIDE_EDGES]),
        _check("set", on_numbers, variable=NUMERIC, values=[[1, 3], [0.5, 128], WIDE_EDGES[::2]]),
        _check("set", ON_TEXTS, variables=_some(TEXTUAL), values=[["x", "é"], ["NA", "y"]]),
        _check("required", ON_CELLS, variables=_some(NUMERIC + TEXTUAL)),
        _check("pattern", ON_TEXTS, variable=TEXTUAL, regex=["x|y", "[a-z]", "a.b"]),
        _check("type", ON_CELLS, variable=NUMERIC, **{"as": ["integer", "number"]}),
        _check("missing_items", ON_RECORDS, items=_some(NUMERIC + TEXTUAL), max_prop=[0, 0.5]),
        _check(
            "straightlining",
            ON_RECORDS,
            items=st.permutations(NUMERIC),
            max_run=[2, 3],
            na_breaks_run=BOOLEANS,
        ),
        _check(
            "trap_items",
            ON_RECORDS,
            traps=[{"a": 1, "t": "x"}, {"b": 3, "c": 128}],
            max_failed=[1, 2],
            na_fails=BOOLEANS,
        ),
        _check("unique", ON_RECORDS, variables=_some(NAMES[1:]), keep=["first", "last", "none"]),
        _check(
            "dependency",
            pick(["repair", "flag"]),
            variables=_some(["t", "a"]),
            by=[["g"], ["b"], ["g", "b"]],
            min_share=[0, 0.5, 0.75],
            fill_only=BOOLEANS,
        ),
    )


def expression_checks(depth):
    return one_of(
        _check("expr", ON_RECORDS, expr=conditions(depth)),
        _check("expr", ON_NUMBERS, expr=conditions(depth), variable=NUMERIC),
    )


def any_checks():
    plain = one_of(
        exact_checks(ON_NUMBERS),
        expression_checks(1),
        _check(
            "response_time",
            ON_NUMBERS,
            time_var=NUMERIC,
            min_seconds=[1, 3],
            min_median_ratio=[None, 0.5],
        ),
        _check(
            "score_anomaly",
            ON_NUMBERS,
            score_var=NUMERIC,
            group_vars=[[], ["g"], ["g", "t"]],
            method=["iqr", "zscore"],
            k=[0.375, 1.125],
            group_mean_z=[None],
        ),
        _check(
            "metric",
            pick([None, "flag"]),
            of=["mean", "min", "max", "completeness", "distinct_count"],
            variable=NUMERIC,
            min=[0.75],
        ),
    )
    narrowed = st.builds(lambda check, when: check | {"when": when}, plain, conditions(0))
    return one_of(plain, plain, plain, narrowed)


@st.composite
def steps(draw, checks, most=3):
    drawn = draw(st.lists(st.lists(checks, min_size=1, max_size=most), min_size=1, max_size=2))
    named = [
        [{"id": f"C{step}{place}"} | check for place, check in enumerate(some)]
        for step, some in enumerate(drawn, 1)
    ]
    members = [check["id"] for check in named[0] if check["type"] != "metric"]
    if len(members) > 1 and draw(st.booleans()):
        combined = _check("combined", ON_RECORDS, checks=[members], at_least=[1, 2])
        named[0].append({"id": "BOTH"} | draw(combined))
    return named


def as_rules(node, as_r):
    """Steps or any part of them as a rule file has them, with each tree spelled out."""
    if isinstance(node, tuple):
        return spelled(node, as_r)
    if isinstance(node, dict):
        return {key: as_rules(value, as_r) for key, value in node.items()}
    return [as_rules(item, as_r) for item in node] if isinstance(node, list) else node


dialects = st.fixed_dictionaries(
    {
        "delimiter": pick(",;\t|"),
        "quote_all": st.booleans(),
        "ending": pick(["\n", "\r\n"]),
        "last_ending": st.booleans(),
        "title": pick(["", "", "Export of wave 3"]),
        "encoding": pick(["utf-8", "utf-8-sig", "utf-16", "gb18030"]),
    }
)
chunk_sizes = pick([None, 1, 2, 4])
