import pytest
from support import check, column, read_csv, rows

import dcc

MAP = "form,source,master,is_anchor\nA,x1,m1,true\nA,x2,m2,false\nB,x2,m1,true\nB,x1,m3,false\n"
FORMS = "id,form,x1,x2\na,A,1,2\nb,b,3,-9\nc,A,,4\n"


def test_form_mapping_keeps_the_reasons_and_scores_only_what_was_asked(write):
    coded = dcc.codebook(write(FORMS), {"x*": {"missing": {-9: "ran out of time"}}}, id_var="id")
    mapped = dcc.map_forms(coded.cleaned, write(MAP, "map.csv"), "form")
    assert mapped.cleaned.columns == ["id", "form", "m1", "m2", "m3"]
    assert rows(mapped.cleaned.table, "m1", "m2", "m3") == [
        (1, 2, None),
        (None, None, 3),
        (None, 4, None),
    ]
    assert rows(mapped.missing, "variable", "reason", "cells") == [
        ("m1", "declared: ran out of time", 1),
        ("m1", "omitted", 1),
        ("m2", "not administered", 1),
        ("m3", "not administered", 2),
    ]
    scored = dcc.score(mapped.cleaned, write("item,key\nm1,1\nm3,3\n", "key.csv"))
    assert rows(scored.cleaned.table, "m1_score", "m3_score") == [(1, None), (0, 1), (0, None)]
    assert dcc.trace(scored, "a", "m3_score").missing == "not administered"
    assert dcc.rerun(dcc.manifest(scored)).reproduced


def test_what_a_map_cannot_place_is_found(write):
    data = write("id,form,x1,x2\na,A,1,2\nb,Z,3,4\nc,B,5,6\n")
    result = dcc.map_forms(
        data, write("form,source,master\nA,x1,x2\nA,x2,x1\nB,x1,x1\nB,x7,x2\n", "m.csv"), "form"
    )
    assert rows(result.unhandled, "row", "code", "severity") == [
        (2, "UNKNOWN_FORM", "fail"),
        (3, "UNMAPPED_ANSWER", "warn"),
        (None, "SOURCE_ABSENT", "fail"),
    ]
    assert rows(result.cleaned.table, "x1", "x2") == [(2, 1), (None, None), (5, None)]
    with pytest.raises(dcc.RuleError, match=r"m\.csv, row 2, column master"):
        dcc.map_forms(data, write("form,source,master\nA,x1,m\na,x2,M\n", "m.csv"), "form")


def test_the_latest_cause_of_a_missing_cell_stands(write, tmp_path):
    def setting(id_, record, action):
        return {"checks": [check("expr", id_, variable="x", expr=f"id in {record}", action=action)]}

    steps = [
        {"codebook": {"x": {"missing": {-9: "refused"}}}},
        setting("FILL", ["b"], {"set": "1"}),
        setting("CLEAR", ["b", "c"], "set_na"),
        {
            "checks": [
                check("skip_logic", when={"variable": "id", "equals": "d"}, then_not_required=["x"])
            ]
        },
        {"missing_reasons": ["x"]},
    ]
    data = write("id,x\na,-9\nb,-9\nc,2\nd,\ne,NA\nf,-1\ng,3\n")
    run = dcc.run(data, {"steps": steps, "read": {"missing": [-1, "NA"]}}, tmp_path / "run")
    assert [row["x_missing"] for row in read_csv(run.folder / "cleaned.csv")] == [
        "declared: refused",
        "cleared",
        "cleared",
        "not administered",
        "declared: NA",
        "declared: -1",
        None,
    ]


@pytest.mark.parametrize("chunk_size", [1, None])
@pytest.mark.parametrize(
    ("first", "second", "read", "merged"),
    [
        ("25/03/2024 03/04/2024", "03/25/2024 03/04/2024", {}, "03-25 04-03 03-25 03-04"),
        ("25/03/2024 03/04/2024", "2024-03-25 2024-03-04", {}, "03-25 04-03 03-25 03-04"),
        ("2,5 1.200", "2.5 1.200", {"decimal": {"a": ",", "b": "."}}, [2.5, 1200, 2.5, 1.2]),
        ("2,5 1,250", "2.5 1.250", {}, [2.5, 1.25, 2.5, 1.25]),
        ("2,5 1,250", "2 1250", {}, [2.5, 1.25, 2, 1250]),
    ],
)
def test_sources_in_different_formats_keep_their_values(
    write, tmp_path, first, second, read, merged, chunk_size
):
    lines = [f"A\t{cell}\t\n" for cell in first.split()] + [f"B\t\t{c}\n" for c in second.split()]
    forms = write("form,source,master\nA,a,m\nB,b,m\n", "map.csv")
    steps = [{"map_forms": str(forms), "form_var": "form"}]
    data, rules = write("form\ta\tb\n" + "".join(lines), "d.tsv"), {"read": read, "steps": steps}
    found = column(dcc.execute(data, dcc.detect(data, rules, chunk_size=chunk_size)), "m")
    assert merged == (" ".join(f"{d:%m-%d}" for d in found) if isinstance(merged, str) else found)


def test_a_source_whose_format_is_open_does_not_borrow_anothers(write):
    data = write("form,a,b\nA,25/03/2024,\nB,,03/04/2024\n")
    with pytest.raises(dcc.InputError, match="date_format"):
        dcc.map_forms(data, write("form,source,master\nA,a,m\nB,b,m\n", "map.csv"), "form")
