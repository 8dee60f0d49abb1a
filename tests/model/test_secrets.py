import pytest

from dcc.model.secrets import public_uri, without_addresses, without_credentials

URI = "s3://key:a%2Fb@bucket/data.csv?token=xyz&region=eu"


def test_a_public_uri_has_no_credentials_and_no_options():
    assert public_uri(URI) == "s3://bucket/data.csv"
    assert public_uri("data.csv") == "data.csv"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (f"cannot parse {URI}", "cannot parse s3://bucket/data.csv"),
        ("bad login key, a%2Fb or a/b", "bad login ***, *** or ***"),
        ("bad option %3Ftoken=xyz", "bad option %3F***"),
    ],
)
def test_each_part_of_a_storage_login_is_hidden(message, expected):
    assert without_credentials(message, URI) == expected


def test_a_quoted_address_is_hidden_without_being_known():
    message = "expected a mapping, not 'https://hooks.example/T0/s3cret'."
    assert without_addresses(message) == "expected a mapping, not 'https://***'."
