from support import check


def test_combined_counts_checks_and_not_findings(found):
    rules = [
        check("range", "A", variables=["x", "y"], max=5),
        check("unique", "B", variable="z"),
        check("expr", "E", expr="y > 8"),
        check("combined", checks=["A", "B", "E"], at_least=2),
    ]
    every = found(
        "x,y,z\n6,6,a\n6,1,a\n1,9,a\n1,many,b\n", *rules, columns=("code", "row", "evidence")
    )
    assert [rest for code, *rest in every if code == "COMBINED"] == [
        [2, "found by 2 of 3 checks; A; B"],
        [3, "found by 3 of 3 checks; A; B; E"],
    ]
