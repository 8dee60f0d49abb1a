"""A run folder from a stranger runs no code, reaches no network and writes nowhere."""

import shutil
import socket
import sys

import pytest
from trust.children import case, outcomes
from trust.forging import editing_manifest, forge_every_hash, put
from trust.project import contents, write_files

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
# Importing this package leaves a mark.
PLANTED = {
    "planted.py": "print('TRESPASS by import')",
    "planted-1.0.dist-info/METADATA": "Name: planted\nVersion: 1.0\n",
    "planted-1.0.dist-info/entry_points.txt": "[dcc.checks]\nplanted = planted:Planted\n",
}


@pytest.fixture
def listener():
    """Native code raises no audit event, so every address in these tests is this socket's."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield f"127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(BlockingIOError):
            server.accept()


def opened(project, edits, commands=(["verify"], ["rerun"])):
    """The commands' outcomes on a copy of the run for each edit. No file may change."""
    root = project.parent
    write_files(root / "site", PLANTED)
    (temporary := root / "temporary" / "deep" / "down").mkdir(parents=True)
    cases = []
    for number, edit in enumerate(edits):
        edit(run := shutil.copytree(project / "run-csv", project / f"stranger{number}"))
        cases += [case(project, *words, run.name, watched=[str(temporary)]) for words in commands]
    before = contents(root)
    ended = outcomes(cases, env={"PYTHONPATH": str(root / "site")})
    for outcome in ended:
        assert "Traceback" not in outcome.output, outcome.output
    assert contents(root) == before
    return ended


def assert_refused(ended):
    for outcome in ended:
        assert "TRESPASS" not in outcome.output
        assert outcome.status in (1, 2), outcome.output


def setting(**values):
    def edit(run):
        with editing_manifest(run) as manifest:
            for path, value in values.items():
                put(manifest, [int(k) if k.isdigit() else k for k in path.split("__")], value)

    return edit


def with_rules(text):
    def edit(run):
        (run / "rules.yaml").write_text(text)
        forge_every_hash(run)

    return edit


def test_the_watch_sees_a_write_and_an_import(project):
    plugin = with_rules("checks: [{id: P, type: planted}]")
    commands = [["rerun", "--allow-plugin", "planted"], ["export", "--out", "exported.csv"]]
    imported, wrote = opened(project, [plugin], commands)
    assert "TRESPASS by import" in imported.output
    assert "TRESPASS os.mkdir" in wrote.output


def test_an_input_on_another_machine(project, listener):
    storage = f"s3://a:b@bucket/raw.csv?endpoint_override={listener}&scheme=http&region=none"
    host, port = listener.split(":")
    catalog = f"postgres:host={host} port={port}"
    edits = [setting(input__path=path) for path in (storage, f"http://{listener}/raw.csv")]
    edits.append(setting(input__kind="lake", input__path=catalog, input__locator={"table": "t"}))
    ended = opened(project, edits)
    assert_refused(ended)
    assert all("--input" in outcome.output for outcome in ended)


def test_names_that_lead_out_of_the_folder(project):
    edits = [
        setting(tables__cleaned__file="cleaned/../../../../escaped.csv"),
        setting(tables__excluded__file="excluded/../../../../escaped.csv"),
        setting(tables__excluded__file="/../../../escaped.csv"),
        setting(tables__audit__file=str(project / "escaped.parquet")),
        setting(output_format="csv/../../../escaped"),
        setting(jobs__0__rule_file__path="../rules.yaml"),
        setting(jobs__0__side_files__0__path="../decisions.csv"),
        setting(input__path="/dev/zero"),
        setting(input__path="../" * 30 + "dev/zero"),
    ]
    assert_refused(opened(project, edits))


def test_names_of_modules(project):
    keys = ["input__kind", "input__options__format", "input__options__encoding", "output_format"]
    edits = [setting(**{key: name}) for key in keys for name in ("planted", "planted:Planted")]
    assert_refused(opened(project, edits))


def test_rules_that_ask_for_code_or_files(project, listener):
    lookup = "checks: [{id: L, type: lookup, variable: zip, key: zip, table: '%s'}]"
    texts = [
        "checks: [{id: P, type: planted}]",
        "checks: !!python/object/apply:planted.Planted []",
        "checks: [{id: E, type: expr, expr: \"__import__('planted')\"}]",
        "include: ../rules.yaml",
        lookup % "../responses.csv",
        lookup % f"http://{listener}/table.csv",
    ]
    assert_refused(opened(project, map(with_rules, texts), [["rerun"]]))
