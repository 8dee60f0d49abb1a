"""Feeds dcc's own parsers with mutated input. Only a result or a DccError may come out.

    python tests/trust/fuzz.py [--seconds 60] [--seed N] [TARGET ...]

The targets are expressions, rules, text (record splitting and header finding), records (JSON and
fixed width) and manifests. Each distinct failure is printed with its input, and belongs in
test_fuzzing.py once it is fixed.
"""

import argparse
import copy
import json
import random
import re
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

TESTS = Path(__file__).absolute().parents[1]
if __name__ == "__main__":
    sys.path[:1] = [str(TESTS.parent), str(TESTS)]

import pyarrow as pa  # noqa: E402
import yaml  # noqa: E402
from trust.forging import leaves, put  # noqa: E402
from trust.project import FILES, make_project  # noqa: E402

import dcc  # noqa: E402

SLOW_SECONDS = 5
FUNCTIONS = """is_missing is.na if_else coalesce xor abs round floor ceiling sqrt exp log pmin pmax
    length substr trim lower upper paste paste0 matches grepl replace extract number integer text
    date mean sum min max median sd c""".split()  # noqa: SIM905
SIGNS = [*"+-*/%^<>&|", "//", "**", "%%", "%/%", "%in%", "==", "!=", "and", "or", "in", "not in"]
ATOMS = [
    *"ntdfbe" * 4,
    *["0", "1", "2", "-1", "0.5", "1e308", "1e999", "9223372036854775807", "9" * 30, "9" * 400],
    *["NA", "TRUE", "Inf", "[]", "[1, 'a']", "[1, 2]", "[NA]", "value", "na.rm = TRUE", "sep = 1"],
    *["''", "'a'", "'('", "'(a)|b'", r"'\\1'", r"'\\'", "'%Y-%m-%d'", "'%'", "'%d%d'", "'é\0'"],
    *["'2026-01-31'", "'2026-02-30'", "'\ud800'", r"'\C'", "'a*'"],
]
TABLE = pa.table(
    {
        "n": ["1", "-2.5", None, "x", "9223372036854775807", "0", "NA"],
        "t": ["a", "é", None, " ", "a\nb", "%", "(a"],
        "d": ["2026-01-31", "0001-01-01", None, "9999-12-31", "x", "2026-02-30", ""],
        "f": [1.5, float("nan"), None, float("inf"), -0.0, 1e308, -1.0],
        "b": [True, False, None, True, True, False, False],
        "e": pa.nulls(7),
    }
)
ODD_VALUES = [
    None,
    True,
    0,
    -1,
    1,
    0.5,
    2**31,
    2**63,
    10**30,
    1e308,
    "",
    " ",
    "x",
    "*",
    "a:b",
    "\0",
]
ODD_VALUES += [[], {}, [None], [[]], ["x", "x"], {"x": None}, {"": []}, "é" * 300, "age", ["sid"]]
ODD_VALUES += [".nan", ".inf", "%", "2026-02-30", "9999-12-31T23:59:59-23:00", "xlsx", "parquet"]
CHECKS = """\
sensitive: [zip]
read: {missing: ["-99"], decimal: ".", date_format: "%Y-%m-%d", skip: 0, types: {age: integer}}
checks:
  - {id: A, type: pattern, variable: zip, regex: "0.*", when: "age > 1", severity: fail, label: L}
  - {id: B, type: type, variable: visit, as: date, format: "%Y-%m-%d", action: set_na}
  - {id: C, type: skip_logic, when: {variable: form, equals: A}, then_not_required: [b1, b2]}
  - {id: D, type: missing_items, items: ["a1:b2"], max_prop: 0.4, action: flag}
  - {id: E, type: straightlining, items: ["a*"], max_run: 2, na_breaks_run: false}
  - {id: F, type: trap_items, traps: {a1: A, age: 34}, max_failed: 2}
  - {id: G, type: score_anomaly, score_var: age, group_vars: [form], method: zscore, k: 1}
  - {id: H, type: lookup, variable: sid, table: decisions.csv, key: sid}
  - {id: I, type: dependency, variables: [country], by: [zip], min_share: 0.5, action: repair}
  - {id: J, type: combined, checks: [D, E], at_least: 1, action: exclude}
  - {id: K, type: metric, of: mean, variable: age, min: 0, max: 1}
  - {id: L, type: required, variables: [note]}
  - {id: M, type: irv, items: [age, minutes], min: 1}
""".replace("decisions.csv, key: sid", "responses.csv, key: sid")
YAML_PIECES = [*"[]{}:,-?*&!|>'\"#%@\n\t\0", "  ", "<<: ", "&a ", "*a", "---\n", '"\\ud800"', "~"]
TEXT_PIECES = [
    *(bytes([byte]) for byte in b',,,;;\t|"""\n\n\n\r \0\xff\xe9#1a'),
    *[b"\r\n", b'""', b"sep=;\n", b"\xef\xbb\xbf", b"\xff\xfe", b",,\n", b"1,5", b"Total", b"NA"],
    *[b'"{""ImportId"":""x""}"', b"Response", "é中".encode(), b"\x1a", b"\n\n"],
]
TEXTS = [
    FILES["responses.csv"].encode(),
    b"Title\r\n\r\nid;x;y\r\n1;2,5;a\r\n;;\r\n2;3;b\r\n",
    b"x\n1\n\n2\n",
    b'x,y\nHow?,Why?\n"{""ImportId"":""x""}","{""ImportId"":""y""}"\n1,2\n',
    "x\ty\n1\té\n".encode("utf-16"),
    b"x,y\r1,2\r3,4",
    b"",
]
RECORD_PIECES = [
    *(bytes([byte]) for byte in b'{}[],:"\\\n\r 1a-.e\0\xff'),
    *[b"null", b'"x":1,', b"{},", b"\\u00e9", b"\\ud800", b'\\"', "é".encode(), b"\n\n", b"{}\n"],
]
RECORDS = {
    "jsonl": b'{"id":1,"n":[1,{"a":"}"}],"x":"a"}\n{"id":2.50, "x":"b\\"c"}\r\n{"x":null}\n',
    "json": b'[\n {"id": 1, "x": "a"},\n {"id": true, "x": "b,]"},\n {"x": 7}\n]',
    "fwf": "id x   y \n1  é   a \n22 2.5 bb\n3  a\n".encode(),
}


def mutated(rng, text, pieces):
    for _ in range(rng.choice([1, 1, 2, 4, 12])):
        at, other = rng.randint(0, len(text)), rng.randint(0, len(text))
        new = rng.choice([rng.choice(pieces), rng.choice(pieces), text[other:][:20], text[:0]])
        text = text[:at] + new + text[at + rng.choice([0, 0, 1, 5]) :]
    return text


def with_odd_values(rng, document):
    document = copy.deepcopy(document)
    for _ in range(rng.choice([1, 1, 1, 2])):
        put(document, rng.choice(list(leaves(document))), copy.deepcopy(rng.choice(ODD_VALUES)))
    return document


def an_expression(rng, depth):
    if not depth or rng.random() < 0.2:
        return rng.choice(ATOMS)
    parts = [an_expression(rng, depth - 1) for _ in range(3)]
    called = f"{rng.choice(FUNCTIONS)}({', '.join(parts[: rng.choice([1, 1, 1, 2, 2, 3])])})"
    signed = f"({parts[0]} {rng.choice(SIGNS)} {parts[1]})"
    return rng.choice([called, called, called, signed, signed, rng.choice("-!") + parts[0]])


def make_expressions(rng, project):
    text = an_expression(rng, rng.choice([1, 1, 2, 3]))
    return mutated(rng, text, [*"()[],'`\\=.", *SIGNS]) if rng.random() < 0.15 else text


def try_expressions(text, project):
    found = dcc.detect(TABLE, {"steps": [{"derive": {"new": text}}]}, missing=["NA"])
    dcc.execute(TABLE, found).cleaned.table.validate(full=True)


def make_rules(rng, project):
    text = rng.choice([FILES["rules.yaml"], CHECKS])
    if rng.random() < 0.3:
        return mutated(rng, text, YAML_PIECES)
    return yaml.dump(with_odd_values(rng, yaml.load(text, yaml.CBaseLoader)), Dumper=yaml.CDumper)


def try_rules(text, project):
    (project / "fuzzed.yaml").write_bytes(text.encode())
    with tempfile.TemporaryDirectory(dir=project) as folder:
        run = dcc.run(project / "responses.csv", project / "fuzzed.yaml", Path(folder, "run"))
        assert (problems := dcc.verify(run).problems) == (), problems


def make_text(rng, project):
    return mutated(rng, rng.choice(TEXTS), TEXT_PIECES)


def try_text(data, project, suffix="csv", **options):
    """What can be read must also survive a run byte for byte, and a cleaning must verify."""
    (path := project / f"fuzzed.{suffix}").write_bytes(data)
    dataset = dcc.read(path, **options)
    dataset.table.validate(full=True)
    check = {"id": "A", "type": "pattern", "variable": dataset.columns[-1], "regex": "[a1]"}
    action = [None, "set_na", "exclude", {"set": "'a,\"b'"}][len(data) % 4]
    with tempfile.TemporaryDirectory(dir=project) as folder:
        rules = {"checks": [check | {"action": action}]}
        run = dcc.run(path, rules, Path(folder, "run"), chunk_size=1 + len(data) % 3, **options)
        assert run.summary.records == dataset.table.num_rows, "the chunk size changes the records"
        cleaned = (run.folder / f"cleaned.{suffix}").read_bytes()
        assert action or suffix == "json" or cleaned == data, "the bytes changed"
        assert not dcc.verify(run).problems, "an honest run does not verify"


def make_records(rng, project):
    suffix = rng.choice(list(RECORDS))
    return suffix, mutated(rng, RECORDS[suffix], RECORD_PIECES)


def try_records(given, project):
    suffix, data = given
    try_text(data, project, suffix, **({"widths": [3, 4, 2]} if suffix == "fwf" else {}))
    if suffix == "json":
        records = json.loads(data.decode("utf-8-sig"), strict=False)
        read = dcc.read(project / "fuzzed.json").table.num_rows
        assert not isinstance(records, list) or len(records) == read, "records were lost"


def make_manifests(rng, project):
    manifest = json.loads((project / "run-csv" / "manifest.json").read_bytes())
    shuffled = sorted(leaves(manifest), key=lambda _: rng.random())
    # One path of each shape, so that long lists do not crowd out the other keys.
    paths = {re.sub(r"\d+", "", str(path)): path for path in shuffled}
    return rng.choice(sorted(paths.values(), key=str)), rng.choice(ODD_VALUES)


def try_manifests(change, project):
    manifest = json.loads((project / "run-csv" / "manifest.json").read_bytes())
    put(manifest, *change)
    (path := project / "run-csv" / "fuzzed.json").write_text(json.dumps(manifest))
    for command in (dcc.verify, dcc.rerun, lambda run: dcc.trace(run, "S02", "total_score")):
        attempt(lambda command=command: repr(command(path)))


TARGETS = {
    "expressions": (make_expressions, try_expressions),
    "rules": (make_rules, try_rules),
    "text": (make_text, try_text),
    "records": (make_records, try_records),
    "manifests": (make_manifests, try_manifests),
}


def attempt(function, *arguments):
    """Whether it gave a result. Warnings other than dcc's own count as failures."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", dcc.DccWarning)
        try:
            function(*arguments)
        except dcc.DccError as error:
            return not str(error)
    return True


def fuzz(target, project, seconds, rng):
    (make, run), counts, failures = TARGETS[target], Counter(), {}
    deadline = time.monotonic() + seconds
    while (started := time.monotonic()) < deadline:
        given = make(rng, project)
        try:
            counts["results" if attempt(run, given, project) else "refusals"] += 1
            assert time.monotonic() - started < SLOW_SECONDS, "too slow"
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            last = [frame for frame in frames if str(TESTS.parent) in frame.filename][-1]
            place = f"{type(error).__name__} at {Path(last.filename).name}:{last.lineno}"
            failures.setdefault(place, []).append((given, str(error)))
    print(f"{target}: {dict(counts)}, {sum(map(len, failures.values()))} failures")
    for place, found in failures.items():
        given, message = min(found, key=lambda failure: len(repr(failure[0])))
        print(f"  {len(found)} x {place}: {message[:200]!a}\n    {given!a}")
    return len(failures)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("targets", nargs="*", metavar="TARGET", default=list(TARGETS))
    parser.add_argument("--seconds", type=float, default=60, help="for each target")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    print("seed", options.seed)
    with tempfile.TemporaryDirectory() as folder:
        project, rng = make_project(Path(folder), ["csv"]), random.Random(options.seed)
        return sum(fuzz(name, project, options.seconds, rng) for name in options.targets) > 0


if __name__ == "__main__":
    sys.exit(main())
