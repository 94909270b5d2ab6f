"""How a run ended: what the keeper recorded or, failing that, what the kernel told the agent."""

import contextlib
from pathlib import Path

from ....model.events import EventType, Exit, Identity, Notice
from ....model.identity import is_same_process
from ...keeper import journal
from ...keeper.journal import RunRecord
from ...keeper.messages import Message
from ...keeper.oom import died_of_oom
from ...keeper.processes import code_and_signal


def record_in(answer: Message, keeper_dir: Path, key: str, process: Identity) -> RunRecord | None:
    """The record of this very process. Without a keeper, the journal is read directly."""
    record = None
    if "error" in answer:
        with contextlib.suppress(journal.NewerJournal):
            record = journal.read_records(keeper_dir / journal.NAME).get(key)
    elif answer["record"]:
        record = journal.record_from(answer["record"])
    return record if record and is_same_process(process, Identity(*record.process)) else None


def exit_of(record: RunRecord, status: int | None, at: int | None, boot: str) -> Exit:
    at = min(filter(None, (at, record.at)), default=None)  # whoever saw it first
    if record.code is not None:
        return Exit(record.code, record.signal, record.oom, at=at)
    code, number = code_and_signal(status)
    oom = died_of_oom(record, code) if record.process[0] == boot else record.oom
    return Exit(code, number, oom, at=at)


def launch_error(record: RunRecord | None) -> Notice | None:
    if record is None or record.error is None:
        return None
    return Notice(EventType.DRIVER_FAILURE, record.error, record.recoverable)
