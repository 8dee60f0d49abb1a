import json

import pytest
import yaml
from jsonschema import Draft202012Validator
from support import ROOT, command

import dcc
from dcc.checks.registry import CHECKS


@pytest.fixture(scope="module")
def rules():
    schema = dcc.json_schema("rules")
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def as_an_editor_reads(text):
    return json.loads(json.dumps(yaml.safe_load(text), default=str))


def is_rule_file(path):
    """A pipeline has `steps` too, but each of those has an id."""
    document = yaml.safe_load(path.read_bytes())
    is_pipeline = any("id" in step for step in document.get("steps", ()))
    return bool({"checks", "steps", "include"} & document.keys()) and not is_pipeline


SHIPPED = [path for path in sorted((ROOT / "rulesets").rglob("*.yaml")) if is_rule_file(path)]


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_shipped_rule_files_fit_as_written_and_as_resolved(path, rules):
    rules.validate(as_an_editor_reads(path.read_bytes()))
    rules.validate(dcc.rules(path).to_dict())


def test_a_proposed_rule_file_fits_and_names_the_schema(rules):
    text = dcc.init(ROOT / "rulesets" / "demo" / "responses.csv", None).text
    rules.validate(as_an_editor_reads(text))
    assert text.startswith("# yaml-language-server: $schema=rules.schema.json\n")


def test_the_loaders_short_forms_fit(rules):
    text = """
    id_var: 2024
    read: {missing: -99}
    checks:
    - {id: 1, type: set, variables: q*, values: [NO, 1], action: {recode: {a: null}}}
    - {id: B, type: skip_logic, when: {variable: a, equals: 2}, then_not_required: b}
    - {id: C, type: response_time, time_var: t, min_seconds: 3, min_median_ratio: null}
    """
    dcc.rules(as_an_editor_reads(text))
    rules.validate(as_an_editor_reads(text))


def test_includes_fit(rules):
    rules.validate({"include": "a.yaml"})
    rules.validate({"steps": [{"include": "a.yaml"}, {"checks": [{"include": ["b.yaml"]}]}]})


@pytest.mark.parametrize(
    "text",
    [
        "id_var: sid",
        "checks: [{include: other.yaml, id: A}]",
        "{checks: [], steps: [{checks: []}]}",
        "{checks: [], sensitiv: [a]}",
        "{checks: [], read: {skip: -1}}",
        "checks: [{id: A, type: rang, variable: x, min: 1}]",
        "checks: [{id: A, type: range, variable: x, minimum: 1}]",
        "checks: [{type: range, variable: x, min: 1}]",
        "checks: [{id: A, type: range, variable: x, min: 1, severity: fatal}]",
        "checks: [{id: A, type: range, variable: x, min: 1, action: delete}]",
        "checks: [{id: A, type: range, variable: x, min: 1, action: recode}]",
        "checks: [{id: A, type: set, variable: x, values: []}]",
        "checks: [{id: A, type: straightlining, items: [a, b], max_run: 1}]",
        "steps: [{derive: {a: x}, checks: []}]",
    ],
)
def test_what_the_loader_refuses_the_schema_refuses(text, rules):
    with pytest.raises(dcc.RuleError):
        dcc.rules(yaml.safe_load(text))
    assert not rules.is_valid(yaml.safe_load(text))


def test_every_key_of_every_check_is_described(rules):
    for name in CHECKS:
        keys = rules.schema["$defs"][f"check.{name}"]["properties"]
        assert [key for key in keys if "description" not in keys[key]] == ["type"], name


def test_a_real_manifest_fits_and_a_damaged_one_does_not(tmp_path):
    schema = json.loads(command("schema", "manifest").stdout)
    Draft202012Validator.check_schema(schema)
    validator = Draft202012Validator(schema)
    manifest = json.loads((dcc.demo(tmp_path).folder / "manifest.json").read_text())
    validator.validate(manifest)
    assert not validator.is_valid(manifest | {"format_version": 99})
    assert not validator.is_valid(manifest | {"tables": {"cleaned": {"file": "x"}}})


def test_the_command_writes_a_new_file_only(tmp_path):
    codes = [command("schema", "--out", "s.json", cwd=tmp_path).returncode for _ in range(2)]
    assert codes == [0, 2]
    assert json.loads((tmp_path / "s.json").read_text()) == dcc.json_schema()
