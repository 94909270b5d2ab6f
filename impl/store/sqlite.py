"""The store: allocations, tombstones, and the embedded control plane's records."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ...formats.assignment import Assignment
from ...formats.job import Job
from ...model.machine import SOUND, Machine
from ...model.node_rules import MAX_TOMBSTONES
from ..ports import Held, StoreChange
from . import codec
from .database import Database, Statement, sealed, unsealed

_PUT_JOB = "INSERT OR IGNORE INTO jobs VALUES (?, ?)"
_PUT_ALLOCATION = """INSERT INTO allocations VALUES (?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
    SET job = excluded.job, assignment = excluded.assignment, body = excluded.body"""
_PUT_RECORD = """INSERT INTO records VALUES (?, ?, ?) ON CONFLICT (key) DO UPDATE
    SET job = excluded.job, body = excluded.body"""
_PUT_TOMBSTONE = """INSERT INTO tombstones (id, body) VALUES (?, ?) ON CONFLICT (id) DO UPDATE
    SET body = excluded.body"""
_TRIM_TOMBSTONES = "DELETE FROM tombstones WHERE serial <= (SELECT max(serial) FROM tombstones) - ?"


class JobRecord(NamedTuple):
    """Something that a control plane keeps about a job."""

    job: Job
    fields: dict[str, Any]


class SqliteStore:
    """Every method raises StoreError. The caller must hold the data directory's lock."""

    def __init__(
        self,
        data_dir: Path,
        *,
        plane: str | None = "embedded",  # None: only to read, which needs no lock
        machine: Machine = SOUND,
        max_tombstones: int = MAX_TOMBSTONES,
    ) -> None:
        self._db = Database(data_dir, plane)
        self.node_id = self._db.node_id
        self.reading = self._db.reading
        """Within this, an error in what was read is reported as damage to the store."""
        self._machine, self._max_tombstones = machine, max_tombstones
        self._stored: dict[str, Assignment] = {}  # to write each only when it changes
        self._loaded_jobs: dict[str, Job] = {}  # until the first write, so that readers share them
        self._last_job: tuple[Job, str, bytes] | None = None

    def close(self) -> None:
        self._db.close()

    def load(self) -> list[Held]:
        decoder, found = codec.Decoder(self._machine), []
        with self.reading():
            for alloc_id, digest, placed, body in self._db.rows("SELECT * FROM allocations"):
                assignment = Assignment.from_json(unsealed(placed), self._job(digest))
                if assignment.id != alloc_id:
                    raise ValueError(f"allocation {assignment.id} is filed under another ID")
                found.append(decoder.held(alloc_id, unsealed(body), assignment))
                self._stored[alloc_id] = assignment
        return sorted(found, key=lambda held: held.modified)

    def tombstone(self, alloc_id: str) -> Held | None:
        with self.reading():
            for (body,) in self._db.rows("SELECT body FROM tombstones WHERE id = ?", alloc_id):
                return codec.Decoder(self._machine).held(alloc_id, unsealed(body), None)
        return None

    def tombstone_ids(self, prefix: str, limit: int) -> list[str]:
        query = "SELECT id FROM tombstones WHERE id >= ? AND id < ? LIMIT ?"
        with self.reading():
            return [row[0] for row in self._db.rows(query, prefix, prefix + "\U0010ffff", limit)]

    def commit(self, changes: Sequence[StoreChange], *, durable: bool = True) -> None:
        statements = [statement for change in changes for statement in self._statements(change)]
        self._write(statements, durable=durable, urgent=True)
        for held, _, buried in changes:
            if buried or held.assignment is None:
                self._stored.pop(held.id, None)
            else:
                self._stored[held.id] = held.assignment

    def records(self) -> dict[str, JobRecord]:
        with self.reading():
            return {
                key: JobRecord(self._job(digest), json.loads(unsealed(body)))
                for key, digest, body in self._db.rows("SELECT * FROM records")
            }

    def put_records(
        self, records: Mapping[str, JobRecord | None], *, durable: bool, urgent: bool
    ) -> None:
        """None deletes. Commits reach the disk in order, so a durable one covers all before it."""
        statements: list[Statement] = []
        for key, record in records.items():
            if record is None:
                statements.append(("DELETE FROM records WHERE key = ?", (key,)))
            else:
                digest, job = self._job_row(record.job)
                body = sealed(codec.dumps(record.fields))
                statements += [(_PUT_JOB, (digest, job)), (_PUT_RECORD, (key, digest, body))]
        self._write(statements, durable=durable, urgent=urgent)

    def _write(self, statements: list[Statement], *, durable: bool, urgent: bool) -> None:
        self._loaded_jobs.clear()
        self._db.write(statements, durable=durable, urgent=urgent)

    def _statements(self, change: StoreChange) -> Iterator[Statement]:
        held, assignment = change.held, change.held.assignment
        if change.buried or assignment is None:
            yield "DELETE FROM allocations WHERE id = ?", (held.id,)
            yield _PUT_TOMBSTONE, (held.id, sealed(codec.encode(codec.as_tombstone(held))))
            yield _TRIM_TOMBSTONES, (self._max_tombstones,)
            return
        body = sealed(codec.encode(held))
        if self._stored.get(held.id) is assignment:
            yield "UPDATE allocations SET body = ? WHERE id = ?", (body, held.id)
            return
        digest, job = self._job_row(assignment.job)
        yield _PUT_JOB, (digest, job)
        yield _PUT_ALLOCATION, (held.id, digest, sealed(assignment.to_json()), body)
        yield "DELETE FROM tombstones WHERE id = ?", (held.id,)

    def _job_row(self, job: Job) -> tuple[str, bytes]:
        if self._last_job is None or self._last_job[0] is not job:
            body = sealed(job.to_json())
            self._last_job = job, hashlib.sha256(body).hexdigest()[:32], body
        return self._last_job[1:]

    def _job(self, digest: str) -> Job:
        if digest not in self._loaded_jobs:
            rows = list(self._db.rows("SELECT body FROM jobs WHERE digest = ?", digest))
            if not rows:
                raise ValueError("a job that is in use is missing")
            self._loaded_jobs[digest] = Job.from_json(unsealed(rows[0][0]))
        return self._loaded_jobs[digest]
