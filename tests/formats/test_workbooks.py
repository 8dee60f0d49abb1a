import zipfile
from datetime import date, datetime, time, timedelta

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import check, rows

import dcc

TOO_BIG = {"checks": [check("range", variable="x", max=50, action={"set": "value / 10"})]}


@pytest.fixture
def book(tmp_path):
    def save(*lines, **other_sheets):
        workbook = openpyxl.Workbook()
        for name, sheet in {"Sheet": lines, **other_sheets}.items():
            target = workbook[name] if name == "Sheet" else workbook.create_sheet(name)
            for line in sheet:
                target.append(line)
        workbook.save(path := tmp_path / "data.xlsx")
        return path

    return save


def cells_of(path):
    return list(openpyxl.load_workbook(path).active.values)


def rewritten(path, old, new):
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in parts.items():
            archive.writestr(name, data.replace(old, new))
    return path


def test_each_cell_keeps_its_kind(book, tmp_path):
    mixed = [
        "007",
        "12",
        12,
        1.5,
        True,
        datetime(2024, 1, 2, 3, 4, 5),
        time(9, 30),
        timedelta(hours=36),
        "#N/A",
        " a\nb ",
    ]
    path = book(["x", "v"], *([99, value] for value in mixed))
    folder = dcc.run(path, TOO_BIG, tmp_path / "run").folder
    assert cells_of(folder / "cleaned.xlsx") == [("x", "v"), *((9.9, value) for value in mixed)]
    assert dcc.verify(folder).ok


def test_titles_margins_and_empty_rows(book, tmp_path):
    path = book(
        ["Wave 3"],
        [],
        [None, "id", "x", "x"],
        [None, "a", 1, 2],
        [],
        [None, "b", 99, 3],
        [None, " "],
    )
    assert dcc.read(path).table.to_pydict() == {"id": ["a", "b"], "x": [1, 99], "x_2": [2, 3]}
    folder = dcc.run(path, TOO_BIG, tmp_path / "run").folder
    assert [line[:3] for line in cells_of(folder / "cleaned.xlsx")[::2]] == [
        ("Wave 3", None, None),
        ("id", "x", "x"),
        ("b", 9.9, 3),
    ]
    assert dcc.verify(folder).problems == ()


def test_surveymonkey_headers(book):
    path = book(["Respondent ID", "Pets", None], [None, "Cat", "Dog"], [1, "Cat", None])
    assert dcc.read(path).columns == ["Respondent ID", "Pets - Cat", "Pets - Dog"]


def test_sheet_and_range_and_what_is_lost(book, tmp_path):
    path = book(
        ["notes"],
        Data=[["junk", "id", "x"], [None, "a", 99], [None, "b", "=1+1"], [None, "Total", 101]],
    )
    path = rewritten(path, b"</f><v />", b"</f><v>2</v>")
    rewritten(path, b"</f><v></v>", b"</f><v>2</v>")
    folder = dcc.run(path, TOO_BIG, tmp_path / "run", sheet="data", range="b1:c3").folder
    assert cells_of(folder / "cleaned.xlsx") == [("id", "x"), ("a", 9.9), ("b", 2)]
    log = " ".join(map(str, rows(pq.read_table(folder / "audit.parquet"), "method")))
    assert "1 formula" in log and "'Sheet'" in log and "3 cells outside" in log
    assert dcc.verify(folder).ok and dcc.rerun(folder).reproduced


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "A2: the formula has no stored"),
        ({"sheet": "Shet"}, "Did you mean 'Sheet'"),
        ({"range": "C:A"}, "like B3:F90"),
        ({"delimiter": ";"}, "does not apply"),
    ],
)
def test_what_cannot_be_read(book, options, message):
    with pytest.raises(dcc.InputError, match=message):
        dcc.read(book(["x"], ["=1+1"]), **options)


def test_a_stray_cell_in_the_far_corner(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = "x"
    workbook.active["XFD1048576"] = 1
    workbook.save(path := tmp_path / "data.xlsx")
    with pytest.raises(dcc.InputError, match="1,000-fold"):
        dcc.read(path)


def test_a_decimal_comma_is_for_text_only(book):
    table = dcc.read(book(["a", "b"], [1.234, "1,5"], [2, 3]), decimal=",").table
    assert table.to_pydict() == {"a": [1.234, 2], "b": [1.5, 3]}


def test_a_record_emptied_by_cleaning(book, tmp_path):
    rules = {"checks": [check("range", variable="x", max=5, action="set_na")]}
    run = dcc.run(book(["x", "y"], [1, 1], [9], [2, 2], [9]), rules, tmp_path / "run")
    assert dcc.verify(run.folder).problems == ()


def test_open_document(tmp_path):
    def row(*cells):
        return f"<table:table-row>{''.join(cells)}</table:table-row>"

    text = (
        '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'.format
    )
    number = '<table:table-cell office:value-type="float" office:value="99"/>'
    day = '<table:table-cell office:value-type="date" office:date-value="1850-04-03"/>'
    spaces = " ".join(
        f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"'
        for n in ("office", "table", "text")
    )
    with zipfile.ZipFile(path := tmp_path / "data.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="a/b">'
            f"{row(text('x'), text('born'))}{row(number, day)}"
            "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    folder = dcc.run(path, TOO_BIG, tmp_path / "run").folder
    assert dcc.read(folder / "cleaned.xlsx").table.to_pydict() == {
        "x": [9.9],
        "born": [date(1850, 4, 3)],
    }
    assert dcc.verify(folder).ok


@given(
    st.lists(
        st.sampled_from(
            ["<r>", "</r>", "_x0041", "_", "\r", "\n", "\x01", "&", " ", "=", "é", "\ufffe"]
        )
    ).map("".join),
    st.floats(allow_nan=False, allow_infinity=False),
)
def test_any_text_and_number_is_read_back(tmp_path_factory, text, number):
    table = pa.table({"k": [1], "t": [text + "."], "n": [number]})
    rules = {"checks": [check("required", variable="k")]}
    folder = dcc.run(table, rules, tmp_path_factory.mktemp("x") / "run", out_format="xlsx").folder
    back = dcc.read(folder / "cleaned.xlsx", types={"n": "number"}).table
    assert back.to_pydict() == table.to_pydict()


def test_a_cover_sheet_is_passed_over(book):
    assert dcc.read(book(["Exported today"], Data=[["id", "x"], ["a", 1]])).columns == ["id", "x"]


def test_types_below_a_header_and_an_empty_cell(book):
    path = book(
        ["k", "yes", "n", "code"], [1, None, None, "1"], [2, True, 3, "2"], [3, False, 4, None]
    )
    assert rows(dcc.read(path).table, "yes", "n", "code") == [
        (None, None, "1"),
        (True, 3, "2"),
        (False, 4, None),
    ]


@pytest.mark.parametrize("shown_as", ["[h]:mm:ss", "[mm]:ss"])
def test_a_duration_is_its_seconds_and_stays_a_duration(shown_as, book, tmp_path):
    spans = [timedelta(seconds=n) for n in (28_800, 1.5, -600, 162_000)]
    sheet = openpyxl.load_workbook(path := book(["id", "x"], *zip("abcd", spans, strict=True)))
    for cell in sheet.active["B"][1:]:
        cell.number_format = shown_as
    sheet.save(path)
    assert rows(dcc.read(path).table, "x") == [28_800, 1.5, -600, 162_000]
    rules = {"checks": [check("range", variable="x", max=86_400, action={"set": "value / 10"})]}
    folder = dcc.run(path, rules, tmp_path / "run").folder
    assert [x for _, x in cells_of(folder / "cleaned.xlsx")[1:]] == [*spans[:3], spans[3] / 10]
    assert dcc.verify(folder).ok


@pytest.mark.parametrize(
    ("given", "cleaned"),
    [
        ([1.234, "2,5", "1.234", 55.5], [1.234, "2,5", 123.4, 5.55]),
        ([1, 55, "n/a", 1234], [1, 5.5, "n/a", 123.4]),
    ],
)
def test_a_declared_comma_is_about_text_cells_only(given, cleaned, book, tmp_path):
    path, rules = book(["id", "x"], *zip("abcd", given, strict=True)), {"read": {"decimal": ","}}
    folder = dcc.run(path, rules | TOO_BIG, tmp_path / "run").folder
    assert [x for _, x in cells_of(folder / "cleaned.xlsx")[1:]] == cleaned
    assert dcc.verify(folder).ok and dcc.rerun(folder).reproduced


def test_number_cells_do_not_say_what_the_point_in_a_text_cell_is(book):
    with pytest.raises(dcc.InputError, match="decimal"):
        dcc.detect(book(["id", "x"], ["a", 2.5], ["b", "1.200"]), TOO_BIG)


def test_numbers_that_a_form_map_copies_stay_numbers(book, write, tmp_path):
    forms = write("form,source,master\nA,a,m\nB,b,m\n", "map.csv")
    path = book(["form", "a", "b"], ["A", 1.5, None], ["B", None, 2])
    run = dcc.run(path, {"steps": [{"map_forms": str(forms), "form_var": "form"}]}, tmp_path / "r")
    assert cells_of(run.folder / "cleaned.xlsx")[1:] == [("A", 1.5), ("B", 2)]


def test_a_stored_duration_becomes_a_sheets_duration(tmp_path):
    table = pa.table({"n": [1], "spent": [timedelta(hours=26, seconds=1)]})
    dcc.run(table, {"checks": []}, tmp_path / "run", out_format="xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "run" / "cleaned.xlsx").active
    assert sheet["B2"].value == timedelta(hours=26, seconds=1)
