"""One DuckDB connection with one lake attached, and the names that it is addressed by."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import pyarrow as pa

from dcc.errors import DccError, InputError, suggest
from dcc.model.secrets import PASSWORD, without_passwords

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# DuckLake rewrites any name in a view that ends in the alias, so it must be an unlikely word.
ALIAS = "dcc_lake"
CONFLICT = "LAKE_CONFLICT"
# With retries off, every failed commit says that they ran out, so only its cause tells.
_CONFLICTS = re.compile(
    "database is locked|failed to commit.*(primary key|unique constraint|conflict|concurrent)",
    re.IGNORECASE | re.DOTALL,
)
_SQLITE_SUFFIXES = (".sqlite", ".sqlite3")
_PART = r'"(?:[^"]|"")+"|[^."]+'


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """For the statements that take no bound parameter."""
    return "'" + text.replace("'", "''") + "'"


class TableName(NamedTuple):
    """A table or view, without the lake's alias, which differs from client to client."""

    schema: str
    name: str

    @classmethod
    def parse(cls, written: str, schema: str = "main") -> TableName:
        """From `name` or `schema.name`. A part that holds a dot stands in double quotes."""
        found = isinstance(written, str) and re.fullmatch(rf"(?:({_PART})\.)?({_PART})", written)
        if not found or "\0" in written:
            raise InputError(
                f"{written!r} is not a name. Write `name` or `schema.name`, with double quotes "
                "around a part that holds a dot or a (doubled) quote.",
                "OPTION",
            )
        return cls(_unquoted(found[1]) if found[1] else schema, _unquoted(found[2]))

    @property
    def sql(self) -> str:
        return f"{quoted(self.schema)}.{quoted(self.name)}"

    @property
    def folded(self) -> TableName:
        """DuckDB ignores letter case in names."""
        return TableName(self.schema.lower(), self.name.lower())

    def __str__(self) -> str:
        return ".".join(quoted(part) if re.search('[."]', part) else part for part in self)


def _unquoted(part: str) -> str:
    return part[1:-1].replace('""', '"') if part.startswith('"') else part


@dataclass(frozen=True)
class Catalog:
    """Where a lake keeps its metadata."""

    kind: Literal["duckdb", "sqlite", "postgres"]
    # An absolute path, or PostgreSQL's connection string.
    address: str = field(repr=False)
    # For messages: it holds no password.
    name: str

    @classmethod
    def parse(cls, given: object) -> Catalog:
        """From a path, `sqlite:PATH`, `postgres:SETTINGS` or a URL; `ducklake:` may come first."""
        if not isinstance(given, str | os.PathLike):
            raise InputError(
                f"a catalog is a path or a connection string, not a {type(given).__name__}.",
                "INPUT_TYPE",
            )
        text = os.fspath(given).removeprefix("ducklake:")
        if server := re.match(r"postgres(ql)?:", text):
            address = text if text[server.end() :].startswith("//") else text[server.end() :]
            return cls("postgres", address, without_passwords(text, text))
        if PASSWORD.search(text) or "://" in text:
            raise InputError(
                "the catalog is not a local file, and a PostgreSQL catalog must start with "
                "`postgres:` or `postgresql://`.",
                "LAKE_NOT_FOUND",
            )
        path = os.path.expanduser(re.sub("^(sqlite|duckdb):", "", text))
        if os.path.isfile(path) and os.path.getsize(path):
            with open(path, "rb") as file:
                is_sqlite = file.read(15) == b"SQLite format 3"
        else:
            is_sqlite = text.startswith("sqlite:") or path.lower().endswith(_SQLITE_SUFFIXES)
        return cls("sqlite" if is_sqlite else "duckdb", os.path.abspath(path), path)

    @property
    def is_missing(self) -> bool:
        """Only a file is known to be missing without trying to attach it."""
        return self.kind != "postgres" and not os.path.isfile(self.address)


def _duckdb() -> Any:
    try:
        import duckdb
    except ImportError:
        raise DccError(
            "lakes need DuckDB. Install it with: pip install 'dcc-clean[lake]'", "EXTRA_MISSING"
        ) from None
    return duckdb


class Session:
    """Attaches a DuckLake, or a plain DuckDB file, and makes it the current database."""

    def __init__(
        self,
        catalog: Catalog,
        *,
        alias: str = ALIAS,
        create: bool = False,
        read_only: bool = False,
        data_path: str | None = None,
        pin: int | datetime | str | None = None,
    ) -> None:
        self.catalog, self.alias, self.closed = catalog, alias, False
        self.read_only = read_only or pin is not None
        self.error: type[Exception] = _duckdb().Error
        if catalog.is_missing and not create:
            raise InputError(
                f"there is no lake at {catalog.name}. Check the path; a new lake is made only "
                "with `create=True` or --create.",
                "LAKE_NOT_FOUND",
            )
        self.connection: DuckDBPyConnection = _duckdb().connect()
        try:
            with self.failing_as(f"cannot open {catalog.name}", "LAKE_UNAVAILABLE"):
                # The zone of the machine must not reach a check, a hash or a loaded value.
                self.connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
                # Whether it has snapshots, which a plain DuckDB file has not.
                self.versioned = not self._is_plain()
                target = catalog.address
                options = ["TYPE duckdb", f"READ_ONLY {self.read_only}"]
                if self.versioned:
                    target, options = self._load_extensions(), self._options(create, data_path, pin)
                elif data_path is not None or pin is not None:
                    self.require_snapshots("a snapshot or a data path")
                self.rows(f"ATTACH {literal(target)} AS {quoted(alias)} ({', '.join(options)})")
                self.rows(f"USE {quoted(alias)}.main")
        except BaseException:
            self.close()
            raise

    def _is_plain(self) -> bool:
        if self.catalog.kind != "duckdb" or self.catalog.is_missing:
            return False
        self.rows(f"ATTACH {literal(self.catalog.address)} AS probe (TYPE duckdb, READ_ONLY)")
        found = self.rows("FROM duckdb_tables() WHERE table_name = 'ducklake_metadata'")
        self.rows("DETACH probe")
        return not found

    def _load_extensions(self) -> str:
        """Readies DuckDB for this kind of lake, and gives the address that ATTACH then takes."""
        engines = [] if self.catalog.kind == "duckdb" else [self.catalog.kind]
        for extension in ("ducklake", *(f"{engine}_scanner" for engine in engines)):
            with self.failing_as(f"cannot load DuckDB's extension {extension}", "LAKE_EXTENSION"):
                self.connection.execute(f"INSTALL {extension}; LOAD {extension}")
        # A retried commit would land on data that its checks never saw.
        self.rows("SET GLOBAL ducklake_max_retry_count = 0")
        return ":".join(["ducklake", *engines, self.catalog.address])

    def _options(
        self, create: bool, data_path: str | None, pin: int | datetime | str | None
    ) -> list[str]:
        options = ["READ_ONLY" if self.read_only else f"CREATE_IF_NOT_EXISTS {create}"]
        if data_path is None and self.catalog.is_missing:
            data_path = f"{self.catalog.address}.files"
        if data_path is not None:
            # A relative path would be stored as it is, and mean another folder to each client.
            where = data_path if "://" in data_path else os.path.abspath(data_path)
            options.append(f"DATA_PATH {literal(where)}")
        if isinstance(pin, int):
            options.append(f"SNAPSHOT_VERSION {pin:d}")
        elif pin is not None:
            options.append(f"SNAPSHOT_TIME {literal(str(pin))}")
        return options

    def close(self) -> None:
        if self.closed:
            return
        self.closed = True
        # After a failed commit, closing alone would leave the catalog's file held.
        for statement in ("ROLLBACK", "USE memory", f"DETACH {quoted(self.alias)}"):
            with suppress(self.error):
                self.connection.execute(statement)
        self.connection.close()

    def reopened(self) -> AbstractContextManager[Session]:
        """This session or, once it is closed, a new one on the same lake."""
        if self.closed:
            return closing(Session(self.catalog, alias=self.alias, read_only=True))
        return nullcontext(self)

    def redact(self, error: BaseException) -> None:
        """Takes the password out of an error itself, which stays in the chain of what follows."""
        address = self.catalog.address
        error.args = tuple(
            without_passwords(a, address) if isinstance(a, str) else a for a in error.args
        )

    @contextmanager
    def failing_as(
        self, what: str, code: str = "LAKE_ERROR", kind: type[DccError] = InputError
    ) -> Iterator[None]:
        """Turns an error of DuckDB into one that starts with `what`."""
        try:
            yield
        except self.error as error:
            self.redact(error)
            # What follows the first blank line quotes a statement that the user did not write.
            cause = str(error).split("\n\n")[0].strip()
            if _CONFLICTS.search(cause):
                cause, code = "another writer got there first. Try again.", CONFLICT
            elif "Unique file handle conflict" in cause:
                cause = "this process has it open already. Use that lake, or close it first."
            elif "Could not set lock" in cause:
                cause = "another process is using it. A file catalog takes one writer at a time."
            raise kind(f"{what}: {cause}", code) from None

    def rows(self, query: str, *parameters: object) -> list[tuple[Any, ...]]:
        return self.connection.execute(query, parameters).fetchall()

    def value(self, query: str, *parameters: object) -> Any:
        return self.rows(query, *parameters)[0][0]

    def arrow(self, query: str, *parameters: object) -> pa.Table:
        return self.connection.execute(query, parameters).to_arrow_table()

    def columns(self, relation: str) -> dict[str, str]:
        """The SQL type of each column."""
        return {row[0]: row[1] for row in self.rows(f"DESCRIBE FROM {relation}")}

    def is_empty(self, table: TableName) -> bool:
        return not self.rows(f"SELECT 1 FROM {self.qualified(table)} LIMIT 1")

    @contextmanager
    def registered(self, table: pa.Table) -> Iterator[str]:
        """A name under which statements see an Arrow table."""
        name = f"dcc_{os.urandom(8).hex()}"
        self.connection.register(name, table)
        try:
            yield name
        finally:
            with suppress(self.error):  # An aborted transaction takes the name with it.
                self.connection.unregister(name)

    def qualified(self, name: TableName, snapshot: int | None = None, alias: str = "") -> str:
        """A table or view as a FROM clause has it."""
        at = "" if snapshot is None else f" AT (VERSION => {snapshot:d})"
        return f"{quoted(self.alias)}.{name.sql}{alias and ' AS '}{alias}{at}"

    def create_schema(self, name: str) -> None:
        self.rows(f"CREATE SCHEMA IF NOT EXISTS {quoted(self.alias)}.{quoted(name)}")

    def names(self, kind: str) -> dict[TableName, TableName]:
        """Each `table` or `view` as it was written, by its folded name."""
        query = f"SELECT schema_name, {kind}_name FROM duckdb_{kind}s() WHERE database_name = ?"
        return {TableName(*row).folded: TableName(*row) for row in self.rows(query, self.alias)}

    def find_table(self, written: str) -> TableName:
        wanted, tables = TableName.parse(written), self.names("table")
        if wanted.folded not in tables:
            hint = suggest(str(wanted), map(str, tables.values()), "tables")
            raise InputError(
                f"{self.catalog.name} has no table {wanted}. {hint}".strip(), "TABLE_NOT_FOUND"
            )
        return tables[wanted.folded]

    @property
    def snapshot(self) -> int | None:
        """The snapshot that statements see."""
        if not self.versioned:
            return None
        return int(self.value("FROM ducklake_current_snapshot(?)", self.alias))

    def require_snapshots(self, what: str) -> None:
        if not self.versioned:
            raise InputError(
                f"{self.catalog.name} is a plain DuckDB file, and {what} needs a DuckLake.",
                "OPTION",
            )

    @property
    def transaction_id(self) -> int:
        return int(self.value("SELECT current_transaction_id()"))

    @property
    def in_transaction(self) -> bool:
        """Also true of one that the user began. Asking with BEGIN would abort it."""
        return self.transaction_id == self.transaction_id

    @contextmanager
    def atomic(self) -> Iterator[None]:
        """Joins the open transaction, or else is one."""
        if self.in_transaction:
            yield
            return
        self.connection.execute("BEGIN")
        try:
            yield
            self.connection.execute("COMMIT")
        except BaseException:
            self.rollback()
            raise

    def rollback(self) -> None:
        with suppress(self.error):  # A commit that failed is already rolled back.
            self.connection.execute("ROLLBACK")
