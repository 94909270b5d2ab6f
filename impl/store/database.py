"""The SQLite file: its schema, the checks before it is touched, and its transactions."""

import contextlib
import os
import sqlite3
import uuid
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..ports import StoreError
from .reserve import Reserve

FILE_NAME = "state.db"
FORMAT_VERSION = 2
"""Version 1 has the same tables. `embedded/upgrade.py` reads the records that it holds."""
APPLICATION_ID = 0x616C7764  # "alwd"

Statement = tuple[str, Sequence[Any]]

# A `body` is JSON behind its CRC-32, since SQLite notices damage only to its own structure.
_SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE node (id TEXT NOT NULL, plane TEXT NOT NULL);
CREATE TABLE jobs (digest TEXT PRIMARY KEY, body BLOB NOT NULL);
CREATE TABLE allocations (id TEXT PRIMARY KEY, job TEXT NOT NULL, assignment BLOB NOT NULL,
                          body BLOB NOT NULL);
CREATE TABLE records (key TEXT PRIMARY KEY, job TEXT NOT NULL, body BLOB NOT NULL);
CREATE TABLE tombstones (serial INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, body BLOB NOT NULL);
CREATE INDEX allocations_by_job ON allocations (job);
CREATE INDEX records_by_job ON records (job);
""" + "".join(
    f"""
    CREATE TRIGGER {table}_{name} AFTER {change} ON {table} BEGIN
        DELETE FROM jobs WHERE digest = old.job
            AND NOT EXISTS (SELECT 1 FROM allocations WHERE job = old.job)
            AND NOT EXISTS (SELECT 1 FROM records WHERE job = old.job);
    END;"""
    for table in ("allocations", "records")
    for name, change in (("deleted", "DELETE"), ("rejobbed", "UPDATE OF job"))
)
_BODIES = (
    "SELECT body FROM jobs UNION ALL SELECT body FROM records "
    "UNION ALL SELECT body FROM allocations UNION ALL SELECT assignment FROM allocations"
)
_MAGIC = b"SQLite format 3\0"
_LOG_MAGIC = b"\x37\x7f\x06"
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)  # the second is how a quota shows
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


def sealed(text: str) -> bytes:
    data = text.encode()
    return b"%08x%s" % (zlib.crc32(data), data)


def unsealed(body: bytes) -> bytes:
    if body[:8] != b"%08x" % zlib.crc32(body[8:]):
        raise ValueError("a row does not match its checksum")
    return body[8:]


def is_sqlite(path: Path) -> bool:
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC
    return False


class Database:
    def __init__(self, data_dir: Path, plane: str | None) -> None:
        self.path = data_dir.absolute() / FILE_NAME
        self._reserve = Reserve(data_dir / "reserve")
        self._durable = True
        with self.reading():
            if plane is None:
                self._check_headers()
                self._db, self.node_id = self._connect("mode=ro&vfs=unix-none"), ""
                self._check_version(self._db)
                return
            if not os.path.lexists(self.path):
                self._create(plane)
            self.node_id = self._inspect(plane)
            self._db = self._connect("mode=rw")
            (self._version,) = self._db.execute("PRAGMA user_version").fetchone()
            self._db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                "PRAGMA journal_size_limit = 4194304; PRAGMA temp_store = MEMORY;"
            )
        self._reserve.refill()

    def close(self) -> None:
        self._db.close()

    def rows(self, query: str, *values: object) -> Iterator[Any]:
        """Use it within `reading`."""
        return self._db.execute(query, values)

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._failure("read", error) from None
        except OSError as error:
            raise StoreError(f"cannot open the store {self.path}: {error.strerror}") from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise self._damaged(str(error).partition("\n")[0]) from None

    def write(self, statements: Sequence[Statement], *, durable: bool, urgent: bool) -> None:
        """All or none. What is not `urgent` is refused on a full disk, even if it would fit."""
        if not urgent and self._reserve.is_all_that_is_left():
            raise StoreError(f"cannot write the store {self.path}: the disk is full")
        first = True
        while True:
            try:
                self._transact(statements, durable)
                break
            except sqlite3.Error as error:
                no_room = _code(error) in _NO_ROOM
                if not (no_room and (first or (urgent and self._reserve.spend()))):
                    raise self._failure("write", error) from None
            first = False
            with contextlib.suppress(sqlite3.Error):
                self._db.execute("PRAGMA wal_checkpoint(RESTART)")  # lets the log's room be reused
        self._reserve.refill()

    def _transact(self, statements: Sequence[Statement], durable: bool) -> None:
        db = self._db
        if durable != self._durable:
            db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            self._durable = durable
        with db:
            db.execute("BEGIN")
            if self._version != FORMAT_VERSION:
                # With the first write, so that a store that cannot be loaded stays as it was.
                db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            for statement in statements:
                db.execute(*statement)
        self._version = FORMAT_VERSION

    def _connect(self, options: str) -> sqlite3.Connection:
        db = sqlite3.connect(
            f"{self.path.as_uri()}?{options}", timeout=1, isolation_level=None, uri=True
        )
        # This needs no shared-memory file, for which a full disk would have no room.
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
        return db

    def _create(self, plane: str) -> None:
        """The file appears whole, so an empty one is damage and never a fresh start."""
        if Path(f"{self.path}-wal").exists() or any((self.path.parent / "alloc").glob("*")):
            raise self._damaged("it is missing, though the directory has been used")
        with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
            db.executescript(_SCHEMA)
            db.execute("INSERT INTO node VALUES (?, ?)", (str(uuid.uuid4()), plane))
            image = db.serialize()
        draft = self.path.with_suffix(".new")
        draft.unlink(missing_ok=True)
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(image)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.path)
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def _inspect(self, plane: str) -> str:
        """Return the node's ID. Read-only, so that a store that is refused stays as it was."""
        self._check_headers()
        with contextlib.closing(self._connect("mode=ro&vfs=unix-none")) as db:
            self._check_version(db)
            (verdict,) = db.execute("PRAGMA integrity_check(1)").fetchone()
            if verdict != "ok":
                raise ValueError(verdict.splitlines()[-1])
            for (body,) in db.execute(_BODIES):
                unsealed(body)
            self._check_not_behind(db)
            [(node_id, made_for)] = db.execute("SELECT id, plane FROM node")
        if made_for != plane:
            raise StoreError(
                f"{self.path.parent} was made for the {made_for} control plane, not the {plane} "
                "one. Give --servers as before, or not, or use another --data-dir"
            )
        return str(uuid.UUID(node_id))

    def _check_headers(self) -> None:
        """SQLite would take an empty file for a new one, and pass over a garbled log."""
        if not is_sqlite(self.path):
            raise ValueError("it is not a SQLite database")
        with contextlib.suppress(FileNotFoundError), open(f"{self.path}-wal", "rb") as file:
            if file.read(len(_LOG_MAGIC)).strip(b"\0") not in (b"", _LOG_MAGIC):
                raise ValueError("its write-ahead log is garbled")

    def _check_not_behind(self, db: sqlite3.Connection) -> None:
        """An allocation is stored before its directory is made, so each directory is known."""
        query = "SELECT 1 FROM allocations WHERE id = ? UNION SELECT 1 FROM tombstones WHERE id = ?"
        for folder in (self.path.parent / "alloc").glob("????????-????-????-????-????????????"):
            if not db.execute(query, (folder.name, folder.name)).fetchone():
                raise StoreError(
                    f"the store {self.path} is damaged, or is an old copy: it knows nothing of "
                    f"{folder}, whose tasks may still run. Nothing was changed. End the tasks of "
                    "such allocations and move their directories away"
                )

    def _check_version(self, db: sqlite3.Connection) -> None:
        (application,) = db.execute("PRAGMA application_id").fetchone()
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if application != APPLICATION_ID or version < 1:
            raise ValueError("it is not a database of allocward's")
        if version > FORMAT_VERSION:
            raise StoreError(
                f"the store {self.path} has format version {version}, from a newer allocward; "
                f"this one reads up to version {FORMAT_VERSION}. Nothing was changed: run the "
                "newer one"
            )

    def _failure(self, verb: str, error: sqlite3.Error) -> StoreError:
        if _code(error) & 0xFF in _DAMAGE:
            return self._damaged(str(error))
        cause = "the disk is full" if _code(error) == sqlite3.SQLITE_FULL else error
        return StoreError(f"cannot {verb} the store {self.path}: {cause}")

    def _damaged(self, how: str) -> StoreError:
        return StoreError(
            f"the store {self.path} is damaged: {how}. Nothing was changed and no task was "
            "touched. Restore it from a backup, or end its tasks and use another --data-dir"
        )


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)
