"""One DuckDB connection with one lake attached. DuckDB's errors become dcc's here."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from dcc.errors import DccError, InputError, suggest
from dcc.lake.catalog import Catalog
from dcc.lake.sql import Name, literal, quoted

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
        exists = not catalog.is_file or os.path.isfile(catalog.address)
        if not (exists or create):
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
                self.versioned = not (catalog.kind == "duckdb" and exists and self._is_plain())
                if self.versioned:
                    self._attach_lake(create, data_path, pin)
                else:
                    self._attach_plain(data_path is not None or pin is not None)
                self.connection.execute(f"USE {quoted(alias)}.main")
        except BaseException:
            self.close()
            raise

    def _is_plain(self) -> bool:
        self.connection.execute(
            f"ATTACH {literal(self.catalog.address)} AS probe (TYPE duckdb, READ_ONLY)"
        )
        found = self.rows("FROM duckdb_tables() WHERE table_name = 'ducklake_metadata'")
        self.connection.execute("DETACH probe")
        return not found

    def _attach_plain(self, needs_lake: bool) -> None:
        if needs_lake:
            self.require_snapshots("a snapshot or a data path")
        self.connection.execute(
            f"ATTACH {literal(self.catalog.address)} AS {quoted(self.alias)} "
            f"(TYPE duckdb, READ_ONLY {self.read_only})"
        )

    def _attach_lake(
        self, create: bool, data_path: str | None, pin: int | datetime | str | None
    ) -> None:
        for extension in self.catalog.extensions:
            with self.failing_as(f"cannot load DuckDB's extension {extension}", "LAKE_EXTENSION"):
                self.connection.execute(f"INSTALL {extension}; LOAD {extension}")
        # A retried commit would land on data that its checks never saw.
        self.connection.execute("SET GLOBAL ducklake_max_retry_count = 0")
        options = ["READ_ONLY" if self.read_only else f"CREATE_IF_NOT_EXISTS {create}"]
        if data_path is None and self.catalog.is_file and not os.path.exists(self.catalog.address):
            data_path = f"{self.catalog.address}.files"
        if data_path is not None:
            # A relative path would be stored as it is, and mean another folder to each client.
            where = data_path if "://" in data_path else os.path.abspath(data_path)
            options.append(f"DATA_PATH {literal(where)}")
        if isinstance(pin, int):
            options.append(f"SNAPSHOT_VERSION {pin:d}")
        elif pin is not None:
            options.append(f"SNAPSHOT_TIME {literal(str(pin))}")
        self.connection.execute(
            f"ATTACH {literal(self.catalog.target)} AS {quoted(self.alias)} ({', '.join(options)})"
        )

    def close(self) -> None:
        if self.closed:
            return
        self.closed = True
        # After a failed commit, closing alone would leave the catalog's file held.
        for statement in ("ROLLBACK", "USE memory", f"DETACH {quoted(self.alias)}"):
            with suppress(self.error):
                self.connection.execute(statement)
        self.connection.close()

    @contextmanager
    def reading(self) -> Iterator[Session]:
        """This session or, once it is closed, a new one on the same lake."""
        session = Session(self.catalog, alias=self.alias, read_only=True) if self.closed else self
        try:
            yield session
        finally:
            if session is not self:
                session.close()

    def redact(self, error: BaseException) -> None:
        """Takes the password out of an error itself, which stays in the chain of what follows."""
        error.args = tuple(self.catalog.redact(a) if isinstance(a, str) else a for a in error.args)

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

    @contextmanager
    def lent(self, table: pa.Table) -> Iterator[str]:
        """A name under which statements see an Arrow table."""
        name = f"dcc_{os.urandom(8).hex()}"
        self.connection.register(name, table)
        try:
            yield name
        finally:
            with suppress(self.error):  # An aborted transaction takes the name with it.
                self.connection.unregister(name)

    def full(self, name: Name, snapshot: int | None = None, alias: str = "") -> str:
        """A table or view as a FROM clause has it."""
        at = "" if snapshot is None else f" AT (VERSION => {snapshot:d})"
        return f"{quoted(self.alias)}.{name.sql}{alias and ' AS '}{alias}{at}"

    def names(self, kind: str) -> dict[Name, Name]:
        """Each `table` or `view` as it is spelled, by its folded name."""
        query = f"SELECT schema_name, {kind}_name FROM duckdb_{kind}s() WHERE database_name = ?"
        return {Name(*row).folded: Name(*row) for row in self.rows(query, self.alias)}

    def find_table(self, written: str) -> Name:
        wanted, tables = Name.parse(written), self.names("table")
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
            with suppress(self.error):  # A commit that failed is already rolled back.
                self.connection.execute("ROLLBACK")
            raise
