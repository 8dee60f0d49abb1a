"""A run's bytes depend on neither locale, time zone, hash seed nor working folder."""

import shutil
import subprocess

import pytest
from support import command
from trust.project import TIMESTAMP, contents

PLAIN = {"PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
ENVIRONMENTS = {
    "ascii": PLAIN | {"LC_ALL": "C", "TZ": "AAA-14", "PYTHONHASHSEED": "1"},
    "utf-8": {"LC_ALL": "C.UTF-8", "TZ": "BBB3:30CCC,M3.2.0,M11.1.0", "PYTHONHASHSEED": "2"},
    # Decimal commas, a dotless i, and an encoding of one byte.
    "turkish": PLAIN | {"LC_ALL": "tr_TR.ISO-8859-9", "TZ": "DDD-3", "PYTHONHASHSEED": "3"},
}


@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_the_same_bytes_everywhere(project, tmp_path, name):
    env = ENVIRONMENTS[name] | {"SOURCE_DATE_EPOCH": str(int(TIMESTAMP.timestamp()))}
    if name == "turkish":
        build = ["localedef", "-i", "tr_TR", "-f", "ISO-8859-9", tmp_path / env["LC_ALL"]]
        if not shutil.which("localedef") or subprocess.run(build, capture_output=True).returncode:
            pytest.skip("needs the locale sources (Debian's package `locales`)")
        env["LOCPATH"] = str(tmp_path)
    arguments = ["run", "responses.csv", "--rules", "rules.yaml", "--out", "again"]
    assert command(*arguments, cwd=project, env=env).returncode == 0
    assert contents(project / "again") == contents(project / "run-csv")
    replay = command("rerun", project / "run-parquet", cwd=tmp_path, env=env)
    assert (replay.returncode, "byte for byte" in replay.stdout) == (0, True)
