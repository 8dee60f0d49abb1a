import pytest
from support import check

import dcc

READ = {"widths": [4, 6, 4], "names": ["id", "town", "x"]}


def recoding(new):
    return {
        "read": READ,
        "checks": [check("set", variable="town", values=["Köln"], action={"recode": {"ulm": new}})],
    }


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_only_the_changed_field_is_rewritten(encoding, write, tmp_path):
    text = "007 Köln  1.50\r\n\r\n  8 {} 2.0\r\n9   Köln\r\n"
    path = write(text.format("   ulm").encode(encoding), "data.txt")
    folder = dcc.run(path, recoding("Öd"), tmp_path / "run", encoding=encoding).folder
    assert (folder / "cleaned.txt").read_bytes() == text.format("    Öd").encode(encoding)
    assert dcc.verify(folder).ok


def test_a_value_that_does_not_fit(write, tmp_path):
    with pytest.raises(dcc.PlanError, match="6 wide"):
        dcc.run(write("1   ulm   2\n"), recoding("Ulm/Donau"), tmp_path / "run")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1   ulm   2\n2   ulm   12345\n", "line 2: the line goes on"),
        ("1   Köln 1234\n2   ulm   1234\n", "bytes"),
    ],
)
def test_widths_that_do_not_match(content, message, write):
    with pytest.raises(dcc.InputError, match=message):
        dcc.read(write(content), **READ)
