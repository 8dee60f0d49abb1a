import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from lake_support import extension_environment, fill

import dcc

PASSWORD = "s3cret-Pass"


@pytest.fixture(scope="session")
def extensions(tmp_path_factory):
    return extension_environment(tmp_path_factory.mktemp("home"))


@pytest.fixture(autouse=True)
def offline(extensions, monkeypatch, tmp_path):
    for name, value in extensions.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def postgres_server():
    """A throwaway server on a socket. Gives a function that makes a database and names it."""
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    if not found[0]:
        pytest.skip("PostgreSQL is not installed")
    binaries = Path(found[0]).resolve().parent
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    # Not under pytest's folder, which only its owner may enter and which is long for a socket.
    with tempfile.TemporaryDirectory(prefix="dcc-pg-") as folder:

        def run(program, *arguments):
            subprocess.run(
                [binaries / program, *arguments],
                user=user,
                cwd=folder,
                env={"PGPASSWORD": PASSWORD},
                check=True,
                stdout=subprocess.DEVNULL,
            )

        Path(folder, "password").write_text(PASSWORD)
        for path in (folder, Path(folder, "password")) if user else ():
            shutil.chown(path, user)
        run("initdb", "-D", "data", "-U", "dcc", "--pwfile=password", "-A", "md5", "-NE", "UTF8")
        settings = f"-F -p 5432 -k {folder} -c listen_addresses=''"
        run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", settings)
        numbers = itertools.count()

        def database():
            name = f"lake{next(numbers)}"
            run("createdb", "-h", folder, "-p", "5432", "-U", "dcc", name)
            return f"postgres:host={folder} port=5432 user=dcc password={PASSWORD} dbname={name}"

        try:
            yield database
        finally:
            run("pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate")


@pytest.fixture
def catalog(request):
    """An embedded file, unless the test is parametrized over other kinds."""
    kind = getattr(request, "param", "file")
    if kind == "postgres":
        return request.getfixturevalue("postgres_server")()
    if kind == "plain":
        import duckdb

        duckdb.connect("cars.duckdb").close()
    return {"file": "cars.ducklake", "sqlite": "sqlite:cars.sqlite", "plain": "cars.duckdb"}[kind]


@pytest.fixture
def lake(catalog):
    data_path = "files" if catalog.startswith("postgres") else None
    with dcc.lake.attach(catalog, create=True, data_path=data_path) as opened:
        fill(opened)
        yield opened
