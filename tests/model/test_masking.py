import pyarrow as pa
import pyarrow.csv
import pytest
from support import rows

import dcc


def test_a_record_taken_for_the_header_is_not_shown(write):
    with pytest.raises(dcc.RuleError) as caught:
        dcc.detect(write("ann@x,777701\nbo@x,7777\n"), {"sensitive": ["pay"], "checks": []})
    assert "777701" not in str(caught.value)


def test_a_column_called_sensitive_later_hides_what_was_derived_from_it():
    first = dcc.derive(pa.table({"mail": ["secret"]}), {"copy": "upper(mail)"})
    second = dcc.codebook(first.cleaned, {"copy": {"type": "integer"}}, sensitive=["mail"])
    assert rows(dcc.trace(second, 1).findings, "value") == ["SECRET"]
    assert "SECRET" not in repr(dcc.trace(second, 1))
