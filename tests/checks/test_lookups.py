import pyarrow as pa
import pytest
from support import check, rows

import dcc


@pytest.fixture
def towns(write):
    text = "zip,town,tax\n01067,Dresden,7.50\n1.1,Ulm,19\n1.10,Hof,\n5,Kiel,2\n"
    return str(write(text, "towns.csv"))


def test_lookup_of_the_cell_itself(found, towns):
    rule = check("lookup", variable="x", table=towns, key="ZIP")
    assert found("id,x\na,01067\nb,1067\nc,\nd,5.0\ne,1.100\n", rule) == [2, 5]


def test_lookup_repairs_by_another_column(clean, towns):
    text = "zip,city\n01067,Dresen\n1.10,Ulm\n999,Bonn\n5,\n,Jena\n"
    result = clean(
        text,
        check("lookup", variable="city", table=towns, key="zip", column="town", action="repair"),
    )
    assert rows(result.cleaned.table, "city") == ["Dresden", "Hof", "Bonn", None, "Jena"]
    assert rows(result.dispositions, "code", "status")[2] == ("NOT_IN_TABLE", "unhandled")
    assert result.summary.checks[0].evaluated == 4


def test_lookup_maps_a_cell_where_the_data_has_no_key_column(clean, towns):
    rule = check("lookup", variable="x", table=towns, key="zip", column="town", action="repair")
    assert rows(clean("x\n5\n", rule).cleaned.table, "x") == ["Kiel"]


def test_lookup_compares_and_writes_numbers_in_the_spelling_of_the_data(clean, towns):
    rule = check(
        "lookup", variable="vat", table=towns, key="zip", by="plz", column="tax", action="repair"
    )
    result = clean("plz;vat\n01067;7,5\n01067;8,25\n01067;NA\n1.10;3\n", rule)
    assert rows(result.audit, "row", "new_value") == [(2, "7,50")]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("k,v\na,1\nb,2\na,3\n", "t.csv, row 3, column v: an earlier row"),
        ("k,v\na,1\n,2\n", "t.csv, row 2, column k: the key is empty"),
        ("k,w\na,1\n", "t.csv: it has no column 'v'"),
        ("k,v\n", "no records"),
    ],
)
def test_a_bad_table_is_refused_when_the_rules_load(table, message, write):
    rule = check("lookup", variable="x", table=write(table, "t.csv"), key="k", column="v")
    with pytest.raises(dcc.RuleError, match=message) as caught:
        dcc.rules({"checks": [rule]})
    assert caught.value.code == "SIDE_FILE"


def repaired(write, data, table, **keys):
    path = str(write(table, "table.csv"))
    rule = check("lookup", variable="x", table=path, key="k", column="x", action="repair", **keys)
    data = write(data)
    return rows(dcc.execute(data, dcc.detect(data, {"checks": [rule]})).audit, "new_value")


@pytest.mark.parametrize(
    ("data", "table", "new"),
    [
        ("k;x\nA;9,00\nB;0,4\n", "k;x\nA;1.234,50\nB;0,40\n", ["1234,50"]),
        ("k,x\nA,9.00\nB,0.4\n", "k;x\nA;1.234,50\nB;0,40\n", ["1234.50"]),
        ("k;x;y\nA;9;1,5\n", 'k,x\nA,"1,234.50"\n', ["1234,50"]),
        ("k,x\nA,25/03/1990\nB,02/01/1985\n", "k,x\nA,1990-03-25\nB,1985-02-01\n", ["01/02/1985"]),
        ("k,x\nA,1990-03-25\nB,1985-01-02\n", "k;x\nA;25.03.1990\nB;01.02.1985\n", ["1985-02-01"]),
        ("k,x\nA,3.1\nB,3.9rc1\n", "k,x\nA,3.10\nB,3.9rc1\n", ["3.10"]),
        ("k,x\nA,0.30000000000000001\n", "k,x\nA,0.3\n", ["0.3"]),
        ("k,x\n25/03/2024,a\n", "k,x\n2024-03-25,b\n", ["b"]),
    ],
)
def test_a_repair_compares_values_and_writes_in_the_datas_format(write, data, table, new):
    assert repaired(write, data, table) == new


def test_a_table_whose_format_is_open_takes_read_options(write):
    data, table = "k,x\nA,5\n", "k;x\nA;1.200\n"
    with pytest.raises(dcc.RuleError, match=r"table\.csv.*`decimal`.*`read`"):
        repaired(write, data, table)
    assert repaired(write, data, table, read={"decimal": ","}) == ["1200"]


@pytest.mark.parametrize(
    ("data", "table"),
    [
        ("k,x\n03/04/2024,a\n", "k,x\n2024-04-03,b\n"),
        ("k,x\n2024-04-03,a\n", "k,x\n03/04/2024,b\n"),
        ("k,x\nA,03/04/2024\n", "k,x\nA,2024-04-03\n"),
        ("k,x\nA,2024-04-03\n", "k,x\nA,03/04/2024\n"),
    ],
)
def test_a_lookup_does_not_guess_the_order_of_a_date(write, data, table):
    with pytest.raises(dcc.DccError, match="`date_format`"):
        repaired(write, data, table)


@pytest.mark.parametrize("open_side", ["data", "table"])
def test_a_key_that_depends_on_an_open_decimal_mark_is_refused(found, write, open_side):
    texts = ["x;n\n2.350;a\n950;b\n", "x;n\n2350;a\n950;b\n"]
    data, table = texts if open_side == "data" else reversed(texts)
    with pytest.raises(dcc.DccError, match=r"2\.350 or 2350.*`decimal`"):
        found(data, check("lookup", variable="x", table=str(write(table, "t.csv")), key="x"))
    same = check("lookup", variable="x", table=str(write(texts[0], "u.csv")), key="x")
    assert found(texts[0] + "7.125;c\n", same) == [3]


@pytest.mark.parametrize("short_side", ["data", "table"])
def test_short_dates_are_dates_beside_a_column_of_dates(found, write, short_side):
    def look(short, long):
        data, table = (short, long) if short_side == "data" else (long, short)
        return found(data, check("lookup", variable="d", table=str(write(table, "t.csv")), key="d"))

    iso = "d,n\n2024-04-13,a\n2024-03-12,b\n2024-01-01,c\n"
    assert look("d,n\n04-13-24,a\n03-12-24,b\n03-14-24,c\n", iso) == [3]
    with pytest.raises(dcc.DccError, match="date_format"):
        look("d,n\n04-11-24,a\n03-12-24,b\n", iso)
    short = "d,n\n13/04/99,a\n12/03/99,b\n01/01/99,c\n"
    assert look("d,n\n04-13-99,a\n03-12-99,b\n03-14-99,c\n", short) == [3]
    timed = "d,n\n13/04/99 10:00,a\n12/03/99 10:00,b\n01/01/99 10:00,c\n"
    assert look("d,n\n04/13/99 10:00,a\n03/12/99 10:00,b\n03/14/99 10:00,c\n", timed) == [3]


def test_a_column_of_codes_is_not_compared_as_amounts(found, write):
    table = str(write("id,v\nA,3.10\nB,3.2\nC,4\n", "t.csv"))
    rule = check("lookup", variable="v", table=table, key="id", column="v")
    assert found("id,v\nA,3.1\nB,3.9rc1\nC,4b\n", rule) == [1, 2, 3]
    assert found("id,v\nA,3.1\nB,3.20\nC,four\n", rule) == [3]
    strings = write('{"id":"A","v":"3.1"}\n{"id":"B","v":"3.2"}\n', "d.jsonl")
    assert rows(dcc.detect(strings, {"checks": [rule]}).table, "row") == [1]


@pytest.mark.parametrize(
    ("cells", "table", "repaired"),
    [
        # A word among the table's amounts.
        (["1,5", "2,5", "7", "free"], "1.50 3.25 tbd free", ["1,5", "3,25", "tbd", "free"]),
        (["1,5", "2,5"], "+1.5 -3.25", ["1,5", "-3,25"]),
        (["2024-03-25", "2024-03-26"], "20240325 20240101", ["2024-03-25", "2024-01-01"]),
        (["25/04/2024", "26/04/2024"], "NA 2024-04-27", ["25/04/2024", "27/04/2024"]),
        (["25/04/2024", "05/06/2024"], "04/25/2024 05/06/2024", ["25/04/2024", "06/05/2024"]),
        (["2024-03-25 10:00"], "2024-03-25", ["2024-03-25 10:00"]),
    ],
)
def test_repair_reads_each_side_in_its_own_format(write, tmp_path, cells, table, repaired):
    def lines(values, sep):
        return f"k{sep}x\n" + "".join(f"R{n}{sep}{value}\n" for n, value in enumerate(values))

    path = str(write(lines(table.split(), ","), "table.csv"))
    rule = check("lookup", variable="x", table=path, key="k", column="x", action="repair")
    dcc.run(write(lines(cells, ";")), {"checks": [rule]}, tmp_path / "run")
    assert (tmp_path / "run" / "cleaned.csv").read_text() == lines(repaired, ";")


@pytest.mark.parametrize(
    ("cells", "table", "absent"),
    [
        ("25/04/2024 05/06/2024", "04/25/2024 05/06/2024", [2]),
        ("2024-03-25T23:30-05:00 2024-03-26T00:30+01:00", "2024-03-25", [2]),
        ("3.1 3.10", "3.1 4.0b", [2]),
    ],
)
def test_keys_that_are_dates_or_codes(found, write, cells, table, absent):
    path = str(write("\n".join(["k", *table.split()]), "table.csv"))
    rule = check("lookup", variable="x", table=path, key="k")
    assert found("\n".join(["x", *cells.split()]), rule) == absent


def test_a_double_is_a_key_of_15_digits(write):
    rule = check("lookup", variable="x", table=str(write("k\n0.3\n0.0000001\n", "t.csv")), key="k")
    findings = dcc.detect(pa.table({"x": [0.1 + 0.2, 1e-7, 0.4]}), {"checks": [rule]})
    assert rows(findings.table, "row") == [3]


@pytest.mark.parametrize(
    "keys", [{"key": "day"}, {"key": "k", "column": "day"}, {"key": "k", "column": "n"}]
)
def test_a_column_that_cannot_be_read_is_not_excluded(found, write, keys):
    path = str(write("k,day,n\nA,2024-01-09,5\nB,2024-01-10,6\n", "table.csv"))
    rule = check("lookup", variable="x", table=path, action="exclude", **keys)
    with pytest.raises(dcc.InputError, match="no value of column 'x'"):
        found("k,x\nA,9 janv.\nB,10 janv.\n", rule)
