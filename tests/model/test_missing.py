from support import check


def test_declared_missing_codes(found):
    rule = check("range", variable="x", min=1, max=5)
    assert found(
        "id,x\na,-99\nb,-99.0\nc,9\nd,NA\ne,3\n", rule, read={"missing": {"x": [-99, 9]}}
    ) == [4]
