"""Lets DuckDB find its extensions without a network."""

import shutil
from importlib.resources import files
from pathlib import Path

import duckdb

EXTENSIONS = ("ducklake", "sqlite_scanner", "postgres_scanner")


def extension_environment(home):
    """The environment variables under which DuckDB's INSTALL has nothing to download.

    Copies the extensions of the `duckdb-extension-*` wheels into the folder `home`, to the place
    where DuckDB looks for them in a user's home folder.
    """
    with duckdb.connect() as connection:
        (platform,) = connection.execute("PRAGMA platform").fetchone()
    version = f"v{duckdb.__version__}"
    folder = Path(home, ".duckdb", "extensions", version, platform)
    folder.mkdir(parents=True, exist_ok=True)
    for name in EXTENSIONS:
        file = f"{name}.duckdb_extension"
        if not (folder / file).exists():
            wheel = files(f"duckdb_extension_{name}")
            shutil.copyfile(wheel / "extensions" / version / file, folder / file)
    return {"HOME": str(Path(home).absolute()), "USERPROFILE": str(Path(home).absolute())}


def fill(lake):
    """Four cars, of which one has an odd number of cylinders and one an unknown number."""
    lake.connection.execute("""
        CREATE TABLE main.cars (model VARCHAR, cyl INTEGER, mpg DOUBLE);
        INSERT INTO main.cars VALUES
            ('Fiat', 4, 32.4), ('Audi', 5, 24), ('Ford', 8, 15.8), ('Tesla', NULL, NULL);
    """)
    lake.create_check("main.cars", "mpg_positive", "mpg > 0", label="mpg is positive")


def add_cyl_check(lake):
    lake.create_check("main.cars", "cyl_known", "cyl IN (4, 6, 8)", label="cyl is 4, 6, or 8")


def fetch(lake, query):
    return lake.connection.execute(query).fetchall()


def counts(lake):
    return {row["check"]: row["n_fail"] for row in lake.run_checks().to_pylist()}
