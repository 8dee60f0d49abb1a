from datetime import date

import openpyxl
import pyarrow as pa
import pytest
from support import rows

import dcc


def test_a_new_value_takes_the_columns_decimal_mark_and_needs_a_decision(write):
    data, header = (
        write("id;x\na;200,5\nb;1,5\n"),
        "record_id,variable,old_value,decision,new_value\n",
    )
    result = dcc.corrections(
        data, write(header + 'a,x,"200,5",correct,20.5\n', "sheet.csv"), id_var="id"
    )
    assert rows(result.audit, "new_value") == ["20,5"]
    with pytest.raises(dcc.RuleError, match="new value but no decision"):
        dcc.corrections(data, write(header + 'a,x,"200,5",,20\n', "sheet.csv"), id_var="id")


POINT, COMMA = "id,x\na,{}\nb,1.5\nc,2.25\n", "id;x\na;{}\nb;1,5\nc;2,25\n"
CODES = "id;x;y\na;{};1,5\nb;3.9rc1;2,5\nc;beta;3,5\n"
ISO, DAY_FIRST = "id,x\na,{}\nb,2024-01-31\n", "id,x\na,{}\nb,31/01/2024\n"
STALE, REFUSED = "stale", "refused"


@pytest.mark.parametrize(
    ("data", "cell", "separator", "old", "new", "expected"),
    [
        (POINT, "710", ";", "710", "71,5", "71.5"),
        (POINT, "7l", ";", "7l", "71,5", "71.5"),
        (POINT, "", ";", "", "1.234,50", "1234.50"),
        (POINT, "1234.5", ";", "1.234,50", "1,125", "1.125"),
        (POINT, "1234.5", ",", "1,234.50", "2,345.5", "2345.5"),
        (POINT, "1", ",", "1.0", "1.125", "1.125"),
        (POINT, "1", ",", "1", "1,200", REFUSED),
        (POINT, "1", ";", "1", "1.200", REFUSED),
        (POINT, "1.2", ";", "1.200", "5", STALE),
        (POINT, "1.2", ",", "1,200", "5", STALE),
        (POINT, "007", ",", "7", "5", STALE),
        (COMMA, "10,50", ",", "10.5", "1,234.5", "1234,5"),
        (COMMA, "1.200", ";", "1200", "1.300", "1300"),
        (COMMA, "1.200", ",", "1.2", "5", STALE),
        (COMMA, "1.200", ",", "'1.200", "1.300", REFUSED),
        (COMMA, "1", ";", "1", "1,125", "1,125"),
        ("id;x\na;{}\nb;2\n", "1", ";", "1", "1,5", "1,5"),
        (CODES, "3.10", ",", "3.1", "4", STALE),
        (CODES, "3.10", ",", "'3.10", "3.11", "3.11"),
        (CODES, "none", ",", "none", "1.200", "1.200"),
        (ISO, "2024-03-25", ";", "25.03.2024", "26.03.2024", "2024-03-26"),
        (ISO, "2024-03-25", ",", "3/25/2024", "3/4/2024", REFUSED),
        (ISO, "2024-03-04", ",", "3/4/2024", "2024-03-05", STALE),
        (ISO, "2024-03-25", ",", "2024-03-25", "25.03.75", REFUSED),
        (DAY_FIRST, "25/03/2024", ",", "2024-03-25", "3/26/2024", "26/03/2024"),
        (DAY_FIRST, "25/03/2024", ",", "25/03/2024", "03/04/2024", "03/04/2024"),
        (DAY_FIRST, "25/03/2024", ",", "'25/03/2024", "4/3/2024", REFUSED),
    ],
)
def test_a_sheet_from_another_locale(write, data, cell, separator, old, new, expected):
    lines = "record_id|variable|old_value|decision|new_value", f'a|x|"{old}"|correct|"{new}"'
    sheet = write("\n".join(lines).replace("|", separator), "sheet.csv")
    try:
        result = dcc.corrections(write(data.format(cell)), sheet, id_var="id")
    except dcc.RuleError as error:
        assert "row 1, column new_value" in str(error)
        assert expected == REFUSED
    else:
        assert (rows(result.audit, "new_value") or [STALE]) == [expected]


def test_a_sheet_is_read_for_typed_columns(write):
    data = pa.table({"id": ["a"], "x": [1234.5], "day": [date(2024, 3, 25)], "v": ["3.10"]})
    lines = ["a;x;1.234,50;correct;2,5", "a;day;25.03.2024;correct;26.03.2024", "a;v;3.1;exclude;"]
    sheet = write("\n".join(["record_id;variable;old_value;decision;new_value", *lines]), "s.csv")
    cleaned = dcc.corrections(data, sheet, id_var="id").cleaned.table
    assert rows(cleaned, "x", "day") == [(2.5, date(2024, 3, 26))]


def test_a_workbooks_number_is_never_in_doubt(write, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["record_id", "variable", "old_value", "decision", "new_value"])
    book.active.append(["a", "x", 1200, "correct", 1.125])
    book.save(sheet := tmp_path / "sheet.xlsx")
    result = dcc.corrections(write(COMMA.format("1.200")), sheet, id_var="id")
    assert rows(result.audit, "new_value") == ["1,125"]
