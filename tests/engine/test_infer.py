"""A column's number and date format is inferred from all its values, or refused."""

import pytest
from support import check, rows

import dcc


def test_decimal_commas_are_settled_by_the_whole_column(found):
    rule = check("range", variable="x", max=1000)
    assert found("id;x\na;1.200\nb;3,5\nc;1.000,5\n", rule) == [1, 3]
    assert found('id,x\na,"1,200"\nb,3.5\n', rule) == [1]
    assert found('id,x\na,"1,3"\n', rule, columns=("code",)) == ["INVALID_NUMERIC"]
    with pytest.raises(dcc.InputError, match="`decimal`"):
        found("id;x\na;1.200\nb;7\n", rule)


def test_a_stray_comma_does_not_unread_the_thousands(write):
    rules = {"checks": [check("range", variable="x", max=2000)]}
    stray = 'id,x\n0,"1,3"\n'
    assert rows(dcc.detect(write(stray + '1,"1,234"\n' * 10), rules).table, "row") == [1]
    with pytest.raises(dcc.InputError, match="`decimal`"):
        dcc.detect(write(stray + '1,"1,234"\n'), rules)


def test_codes_declared_as_text_are_not_numbers(write):
    rules = {"read": {"types": {"k": "text"}}, "checks": [check("unique", variables=["k"])]}
    assert len(dcc.detect(write("k\n1.1\n1.10\n"), rules)) == 0


def test_a_century_that_cannot_be_told(write):
    rules = {"checks": [check("range", variable="t", max="2010-01-01")]}
    assert rows(dcc.detect(write("t\n31/01/24\n15/06/70\n"), rules).table, "row") == [1]
    with pytest.raises(dcc.InputError, match="century"):
        dcc.detect(write("t\n31/01/65\n15/06/70\n"), rules)
