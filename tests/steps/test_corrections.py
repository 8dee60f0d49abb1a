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
