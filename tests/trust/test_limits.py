"""Each limit, under a cap on memory and time: what is within it works, and the rest is refused."""

import sys
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from trust.children import case, outcomes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and Linux's limits")
MEGABYTE = 1 << 20
COLUMNS, RECORD, RULE_FILE, DEPTH = 50_000, 64 * MEGABYTE, 16 * MEGABYTE, 200
CAP = {"megabytes": 1500, "seconds": 30}


def expression(text):
    return f"checks: [{{id: E, type: expr, expr: '{text}'}}]\n"


RULES = expression("x > 5")


def detected(write, *inputs):
    """`dcc detect` on each pair of a data file and the text of rules."""
    cases = []
    for number, (data, rules) in enumerate(inputs):
        rules = write(rules, f"rules{number}.yaml")
        data = data or write("x\n1\n")
        arguments = ["detect", data, "--rules", rules, "--threads", 2]
        cases.append(case(data.parent, *arguments, capped=list(CAP.values())))
    # The default allocator reserves a gigabyte that it never touches.
    return outcomes(cases, env={"ARROW_DEFAULT_MEMORY_POOL": "system"})


def assert_refused(ended, limit):
    for outcome in ended:
        assert (outcome.status, limit in outcome.output) == (2, True), outcome.output[:2000]
        assert "Traceback" not in outcome.output
        assert len(outcome.output) < 2000


def assert_read(outcome):
    assert outcome.status == 0, outcome.output[:2000]


def names(count):
    return ["x", *(f"c{number}" for number in range(1, count))]


def test_columns(write, tmp_path):
    def delimited(count):
        return write(",".join(names(count)) + "\n" + ",".join("1" * count) + "\n", f"{count}.csv")

    wide = names(COLUMNS + 1)
    pq.write_table(pa.schema(dict.fromkeys(wide, pa.int8())).empty_table(), tmp_path / "a.parquet")
    files = [delimited(COLUMNS), delimited(COLUMNS + 1), tmp_path / "a.parquet"]
    files.append(write("x" + "," * 20 * MEGABYTE + "y\n", "separators.csv"))
    files.append(write("{" + ",".join(f'"{name}":1' for name in wide) + "}\n", "a.jsonl"))
    within, *past = detected(write, *((file, RULES) for file in files))
    assert_read(within)
    assert_refused(past, "50,000")


def test_record_size(write):
    files = [
        write(b"x,y\n1," + b"a" * (RECORD - 3) + b"\n", "within.csv"),
        write(b"x,y\n1," + b"a" * RECORD + b"\n2,b\n", "long.csv"),
        write(b'x,y\n1,"' + b"a,b\n" * (RECORD // 4 + 9), "open-quote.csv"),
        write(b"x" * (RECORD + 9) + b"\n1\n", "header.csv"),
        write(b'{"x":"' + b"a" * RECORD + b'"}\n{"x":1}\n', "long.jsonl"),
    ]
    within, *past = detected(write, *((file, RULES) for file in files))
    for file in files:
        file.unlink()
    assert_read(within)
    assert_refused(past, "64 MB")


def test_rule_file_size(write):
    aliases = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
        f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
    )
    texts = [RULES.ljust(RULE_FILE, "#"), RULES.ljust(RULE_FILE + 1, "#"), aliases]
    within, *past = detected(write, *((None, text) for text in texts))
    assert_read(within)
    assert_refused(past, "16 MB")


def test_rule_file_depth(write):
    assert_refused(detected(write, (None, "checks: " + "[" * 100_000)), "nest")


NESTINGS = [("(", ")"), ("abs(", ")"), ("-", ""), ("", " - 1"), ("1 ^ ", ""), ("coalesce(", ", 1)")]


def test_expression_depth(write):
    def nested(depth):
        texts = (f"{before * depth}x{after * depth} > 5" for before, after in NESTINGS)
        return [(None, expression(text)) for text in texts]

    ended = detected(write, *nested(DEPTH - 2), *nested(DEPTH + 1), *nested(100_000))
    for within in ended[: len(NESTINGS)]:
        assert_read(within)
    assert_refused(ended[len(NESTINGS) :], "limit of 200")


def test_choices_and_chains_do_not_double_the_work_at_each_level(write):
    choices = "number(coalesce(" * 40 + "x" + ", 1))" * 40 + " > 5"
    chains = "if_else(0 < " * 40 + "x" + " < 9, 1, 0)" * 40 + " > 5"
    within, past = detected(write, (None, expression(choices)), (None, expression(chains)))
    assert_read(within)
    assert_refused([past], "limit")


def test_expansion(write, tmp_path):
    block = b"1\n" * (8 * MEGABYTE)
    packed = write(
        pa.compress(b"x\n", "zstd", True) + pa.compress(block, "zstd", True) * 700, "a.csv.zst"
    )
    for name, member in (("a.zip", "a.csv"), ("a.xlsx", "xl/worksheets/sheet1.xml")):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr(member, "x\n1\n")
            archive.getinfo(member).file_size = 3 << 30
    book = openpyxl.Workbook()
    book.active["A1"], book.active["A2"], book.active["XFD1048576"] = "x", 1, 1
    book.save(tmp_path / "sparse.xlsx")
    files = [packed, *(tmp_path / name for name in ("a.zip", "a.xlsx", "sparse.xlsx"))]
    assert_refused(detected(write, *((file, RULES) for file in files)), "1,000-fold")
