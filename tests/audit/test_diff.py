import json
import random
from datetime import date

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import check, command, read_csv, rows

import dcc

DATA = "id,age,town\na,30,Oslo\nb,150,Rome\nc,90,oslo\nd,5,Rome\n"
AGE = check("range", "AGE", variable="age", max=99, action="set_na")
CHILD = check("range", "CHILD", variable="age", min=18, action="exclude")
TOWN = check("set", "TOWN", variable="town", values=["Oslo", "Rome"], action="flag")
CELL = ("record_id", "variable", "before", "after", "cause")
RECORD = ("record_id", "change", "cause")
SHEET = "record_id,variable,old_value,decision,new_value,reason,author,check_id\n"


@pytest.fixture
def run(write, tmp_path):
    """Makes a run and deletes its raw file. `sheet` holds lines of decisions."""

    def make(data=DATA, checks=(AGE, CHILD, TOWN), *, sheet=None, then=(), **keys):
        name = f"run{len(list(tmp_path.glob('run*')))}"
        steps = [{"checks": list(checks)}, *then]
        if sheet is not None:
            steps.insert(0, {"corrections": str(write(SHEET + sheet, f"sheet-{name}.csv"))})
        raw = write(data) if isinstance(data, str) else data
        folder = dcc.run(raw, {"id_var": "id", "steps": steps} | keys, tmp_path / name).folder
        (tmp_path / "data.csv").unlink(missing_ok=True)
        return folder

    return make


def test_the_same_records_in_another_order_are_no_difference(run):
    header, *lines = DATA.splitlines(keepends=True)
    found = dcc.diff(run(), run(header + "".join(reversed(lines))))
    assert (found.same, found.differing) == (True, ["input"])
    assert set(rows(found.findings, "change")) == {"persisting"}


def test_a_new_delivery(run):
    found = dcc.diff(run(), run("id,age,town\ne,200,Rome\nd,50,Rome\nb,15,Rome\na,300,Oslo\n"))
    assert rows(found.cells, *CELL, "check_id") == [("a", "age", "30", None, "input", "AGE")]
    assert rows(found.records, *RECORD) == [
        ("e", "added", "input"),
        ("c", "removed", "input"),
        ("d", "restored", "input"),
        ("b", "excluded", "input"),
    ]
    assert sorted(rows(found.findings, "change", "finding_id")) == [
        ("new", "AGE:a:age"),
        ("new", "AGE:e:age"),
        ("new", "CHILD:b:age"),
        ("resolved", "AGE:b:age"),
        ("resolved", "CHILD:d:age"),
        ("resolved", "TOWN:c:town"),
    ]


def test_input_and_rules_that_both_changed_are_told_apart(run):
    later = run(DATA.replace("b,150,Rome", "b,150,Oslo"), [AGE | {"max": 80}, TOWN])
    found = dcc.diff(run(), later)
    assert rows(found.cells, *CELL) == [
        ("b", "town", "Rome", "Oslo", "input"),
        ("c", "age", "90", None, "rules"),
    ]
    assert rows(found.records, *RECORD, "check_id") == [("d", "restored", "rules", "CHILD")]


def test_a_cause_that_the_logs_leave_open_is_not_guessed(run):
    found = dcc.diff(run(), run(DATA.replace("c,90", "c,91"), [AGE | {"max": 80}, CHILD]))
    assert rows(found.cells, *CELL) == [("c", "age", "90", None, "input or rules")]


def test_a_rule_of_an_earlier_step_is_the_cause_of_what_follows_from_it(run):
    then = [{"checks": [check("required", "NEEDED", variable="age", action="exclude")]}]
    later = run(DATA + "e,40,Rome\n", [AGE | {"max": 80}], then=then)
    assert rows(dcc.diff(run(checks=[AGE], then=then), later).records, *RECORD) == [
        ("e", "added", "input"),
        ("c", "excluded", "rules"),
    ]


def test_decisions(run):
    sheet = (
        "c,town,oslo,correct,Oslo,typo,me,\na,,,exclude,,test,me,\nb,age,150,keep,,true,me,AGE\n"
    )
    later = run(DATA.replace("c,90", "c,91"), [AGE, CHILD | {"min": 1}], sheet=sheet)
    found = dcc.diff(run(), later)
    assert found.differing == ["input", "rules", "decisions"]
    assert rows(found.cells, *CELL) == [
        ("b", "age", None, "150", "decisions"),
        ("c", "age", "90", "91", "input"),
        ("c", "town", "oslo", "Oslo", "decisions"),
    ]
    assert rows(found.records, *RECORD) == [
        ("a", "excluded", "decisions"),
        ("d", "restored", "rules"),
    ]


def test_a_decision_gone_stale_is_the_inputs_doing(run):
    sheet = "c,town,oslo,correct,Oslo,typo,me,\n"
    found = dcc.diff(run(sheet=sheet), run(DATA.replace("oslo", "Bern"), sheet=sheet))
    assert rows(found.cells, *CELL) == [("c", "town", "Oslo", "Bern", "input")]


def test_computed_and_added_columns(run):
    before = run(then=[{"derive": {"twice": "age * 2", "next": "age + 1", "old": "age"}}])
    later = run(
        DATA.replace("a,30", "a,31").replace("\n", ",x\n"),
        then=[{"derive": {"twice": "age * 2", "next": "age + 2"}}],
    )
    found = dcc.diff(before, later)
    assert rows(found.cells, "record_id", "variable", "cause") == [
        ("a", "age", "input"),
        ("a", "twice", "input"),
        ("a", "next", "input or rules"),
        ("c", "next", "rules"),
    ]
    assert rows(found.columns, "variable", "change", "cause") == [
        ("x", "added", "input"),
        ("old", "removed", "rules"),
    ]


def test_what_either_run_calls_sensitive_is_masked(run, tmp_path):
    data = DATA.replace("\na,", "\nann,")
    folders = run(data), run(data.replace("Oslo", "Bern"), sensitive=["id", "town"])
    for pair in (folders, folders[::-1]):
        found = dcc.diff(*pair)
        assert rows(found.cells, *CELL) == [("***", "town", "***", "***", "input")]
        shown = repr(found) + str([table.to_pylist() for table in found.tables().values()])
        assert not any(secret in shown.lower() for secret in ("ann", "bern", "oslo"))


def test_a_record_emptied_by_cleaning_keeps_its_row(run):
    data = "age,town\n150,\n160,Rome\n40,Oslo\n"
    found = dcc.diff(run(data, [], id_var=None), run(data, [AGE], id_var=None))
    assert rows(found.cells, *CELL) == [
        ("1", "age", "150", None, "rules"),
        ("2", "age", "160", None, "rules"),
    ]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl", "json", "xlsx", "sav"])
def test_other_formats_as_input_and_as_output(suffix, write, tmp_path):
    folders = {"input": [], "output": []}
    for name, data, most in (("old", DATA, 99), ("new", DATA.replace("a,30", "a,31"), 80)):
        rules = {"id_var": "id", "checks": [AGE | {"max": most}, CHILD]}
        csv = write(data, f"{name}.csv")
        folders["output"].append(dcc.run(csv, rules, tmp_path / f"{name}-out", out_format=suffix))
        copy = dcc.run(csv, {"checks": []}, tmp_path / f"{name}-copy", out_format=suffix)
        folders["input"].append(dcc.run(copy.folder / f"cleaned.{suffix}", rules, tmp_path / name))
    for pair in folders.values():
        assert rows(dcc.diff(*pair).cells, *CELL) == [
            ("a", "age", "30", "31", "input"),
            ("c", "age", "90", None, "rules"),
        ]


def test_a_codebooks_renames_and_entries(run):
    town = {"recode": {"oslo": "Oslo"}, "rename": "city"}
    before = run(then=[{"codebook": {"town": town}}], sensitive=["age"])
    later = run(
        DATA.replace("oslo", "Bern"),
        then=[{"codebook": {"town": town, "age": {"missing": [30], "rename": "years"}}}],
    )
    found = dcc.diff(before, later)
    assert rows(found.cells, *CELL) == [
        ("a", "years", "***", None, "rules"),
        ("c", "city", "Oslo", "Bern", "input"),
    ]
    assert rows(found.columns, "variable", "change") == [("years", "renamed from age")]


def test_typed_tables_with_a_composite_id_and_a_list_column(run):
    def table(ages, tags):
        return pa.table({"id": ["a", "a"], "wave": [1, 2], "age": ages, "tags": tags})

    tables = table([20, 30], [[1], [2]]), table([20, 300], [[1, 5], [2]])
    found = dcc.diff(*(run(data, [AGE], id_var=["id", "wave"]) for data in tables))
    assert rows(found.cells, *CELL) == [
        ("a|1", "tags", "[1]", "[1, 5]", "input"),
        ("a|2", "age", "30", None, "input"),
    ]


def test_an_altered_folder_is_refused(run):
    before, after = run(), run()
    (after / "cleaned.csv").write_text(DATA)
    with pytest.raises(dcc.ReplayError, match="altered"):
        dcc.diff(before, after)


def test_the_command(run, tmp_path):
    folders = run(), run(checks=[AGE | {"max": 80}, CHILD, TOWN])
    assert "1 different, by cause: 1 rules" in command("diff", *folders).stdout
    done = command("diff", *folders, "--json", "--out", tmp_path / "diff.csv")
    document = json.loads(done.stdout)
    assert (done.returncode, document["same"]) == (0, False)
    assert document["counts"]["findings"] == {"new": 1, "persisting": 3, "resolved": 0}
    assert [row["table"] for row in read_csv(tmp_path / "diff.csv")] == ["cells", *["findings"] * 4]
    assert command("diff", folders[0], tmp_path / "absent").returncode == 2


DELIVERIES = st.dictionaries(st.sampled_from("abcde"), st.sampled_from([5, 30, 90, 150, ""]))


@settings(max_examples=25)
@given(DELIVERIES, DELIVERIES, st.sampled_from([80, 99]))
def test_it_agrees_with_comparing_the_cleaned_files(tmp_path_factory, first, second, most):
    folder, cleaned = tmp_path_factory.mktemp("runs"), []
    for name, ages, checks in (
        ("a", first, [AGE, CHILD]),
        ("b", second, [AGE | {"max": most}, CHILD]),
    ):
        lines = random.Random(name).sample([f"{k},{v}\n" for k, v in ages.items()], len(ages))
        (folder / f"{name}.csv").write_text("id,age\n" + "".join(lines))
        dcc.run(folder / f"{name}.csv", {"id_var": "id", "checks": checks}, folder / name)
        cleaned.append({row["id"]: row["age"] for row in read_csv(folder / name / "cleaned.csv")})
    old, new = cleaned
    found = dcc.diff(folder / "a", folder / "b", chunk_size=2)
    assert set(rows(found.cells, "record_id", "before", "after")) == {
        (key, old[key], new[key]) for key in old.keys() & new.keys() if old[key] != new[key]
    }
    assert set(rows(found.records, "record_id")) == (old.keys() ^ new.keys()) | (
        first.keys() ^ second.keys()
    )
    for key, cause in rows(found.cells, "record_id", "cause"):
        assert ("input" in cause) == (first[key] != second[key])


def test_a_format_is_no_difference(run):
    german = "id;n;day;v\na;1.200,50;25.03.2024;x\nb;3,25;01.02.2024;y\nc;NA;02.02.2024;z\n"
    plain = "id,n,day,v\na,1200.5,2024-03-25,x\nb,3.250,2024-02-01,y\nc,NA,2024-02-02,z\n"
    days = [date(2024, 3, 25), date(2024, 2, 1), date(2024, 2, 2)]
    typed = pa.table({"id": list("abc"), "n": [1200.5, 3.25, None], "day": days, "v": list("xyz")})
    first = run(german, [])
    assert dcc.diff(first, run(plain, [])).same
    assert dcc.diff(
        first, dcc.execute(typed, dcc.detect(typed, {"id_var": "id", "checks": []}))
    ).same


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("id;x\na;1.200\nb;3,25\nc;1,5\n", "id,x\na,1.200\nb,3.25\nc,1.5\n"),
        ("id,x\na,03/04/2024\nb,25/03/2024\n", "id,x\na,03/04/2024\nb,03/25/2024\n"),
        ("id,x\na,3.1\nb,3.9rc1\n", "id,x\na,3.10\nb,3.9rc1\n"),
        ("id,x\na,007\nb,12\n", "id,x\na,7\nb,12.0\n"),
        ("id,x\na,9007199254740993\nb,1e3\n", "id,x\na,9007199254740992\nb,1000\n"),
        ("id,x\na, y\nb,z\n", "id,x\na,y\nb,z\n"),
    ],
)
def test_a_format_hides_no_difference(run, before, after):
    found = dcc.diff(run(before, []), run(after, []))
    assert rows(found.cells, "record_id", "cause") == [("a", "input")]
