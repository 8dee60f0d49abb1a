"""A lake that an earlier release cleaned is still traced and cleaned."""

import shutil

import pytest
from lake_support import fetch
from support import FIXTURES, check

import dcc


@pytest.fixture(params=sorted(FIXTURES.glob("format-*/lake")), ids=lambda path: path.parent.name)
def stored_lake(request):
    shutil.copyfile(request.param / "cars.sqlite", "cars.sqlite")
    with dcc.lake.attach("sqlite:cars.sqlite") as lake:
        yield lake


def test_a_stored_cleaning_is_traced_and_added_to(stored_lake):
    assert "cyl_known" in str(stored_lake.trace("cars", "Audi", "cyl"))
    rule = check("range", "LOW", variable="mpg", min=20, action="exclude")
    assert stored_lake.clean("cars", {"id_var": "model", "checks": [rule]}).committed
    logged = fetch(stored_lake, "SELECT record_id, check_id FROM dcc.audit ORDER BY lake_snapshot")
    assert logged == [("Audi", "cyl_known"), ("Ford", "LOW")]


def test_a_later_record_of_cleanings_is_refused(stored_lake):
    stored_lake.connection.execute("UPDATE dcc.cleanings SET format_version = 99")
    with pytest.raises(dcc.InputError, match="upgrade dcc"):
        stored_lake.trace("cars", "Audi", "cyl")
