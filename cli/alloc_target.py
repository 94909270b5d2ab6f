"""How the commands of `alloc` name an allocation and a task, and find them."""

import argparse
import os
import time
from pathlib import Path
from typing import NamedTuple

from ..formats.errors import Inconclusive, InputError
from ..impl.control.client import NoAgent, ask
from .agent_options import add_data_dir, add_namespace, add_optional_word, data_dir, scope

_ASK_EVERY = 1.0


class AllocTarget(NamedTuple):
    alloc: str
    finished: bool
    task: str = ""


def add_allocation(parser: argparse.ArgumentParser, *, or_job: bool = False) -> None:
    parser.add_argument("alloc", metavar="ALLOC", help="the allocation's ID, or the start of it")
    if or_job:
        parser.add_argument(
            "-job",
            "--job",
            action="store_true",
            help="ALLOC is a job: take its newest allocation that runs, or else its newest",
        )
    add_namespace(parser)
    add_data_dir(parser)


def add_target(parser: argparse.ArgumentParser, *, or_job: bool = False) -> None:
    add_allocation(parser, or_job=or_job)
    add_optional_word(parser, "task_name", "TASK", "one of its tasks")
    parser.add_argument("-task", "--task", help="the same as TASK")


def task_of(args: argparse.Namespace) -> str | None:
    names: set[str] = {args.task, args.task_name} - {None}
    if len(names) > 1:
        raise InputError("two different tasks are named")
    return next(iter(names), None)


def alloc_of(args: argparse.Namespace) -> str:
    """An ID or the start of one, for a request to the agent."""
    return _ask_for(args).alloc if args.job else str(args.alloc)


def find_files(args: argparse.Namespace) -> AllocTarget:
    try:
        return _ask_for(args)
    except NoAgent as absent:
        return _without_agent(args, absent, with_task=False)


def find_logs(args: argparse.Namespace) -> AllocTarget:
    try:
        request = {"alloc": alloc_of(args), "task": task_of(args), **scope(args)}
        answer = ask(data_dir(args), "alloc_logs", **request)
    except NoAgent as absent:
        return _without_agent(args, absent, with_task=True)
    return AllocTarget(answer["alloc"], answer["finished"], answer["task"])


def _ask_for(args: argparse.Namespace) -> AllocTarget:
    answer = ask(data_dir(args), "alloc_find", name=args.alloc, by_job=args.job, **scope(args))
    return AllocTarget(answer["alloc"], answer["finished"])


def _without_agent(args: argparse.Namespace, absent: NoAgent, *, with_task: bool) -> AllocTarget:
    from ..impl.control.targets import in_store, task_in
    from ..impl.store.database import FILE_NAME
    from ..model.status import client_status

    folder = Path(data_dir(args))
    if not os.path.lexists(folder / FILE_NAME):
        raise absent
    held = in_store(folder, args.alloc, args.job, scope(args).get("namespace"))
    task = task_in(held.assignment, task_of(args)) if with_task and held.assignment else ""
    return AllocTarget(held.id, client_status(held.entry).is_terminal, task)


class EndWatch:
    """Tells a command that follows a file when the allocation has finished."""

    def __init__(self, folder: str, target: AllocTarget) -> None:
        self._folder, self._target = folder, target
        self._finished, self._next_ask = target.finished, time.monotonic() + _ASK_EVERY

    def has_finished(self) -> bool:
        if not self._finished and time.monotonic() > self._next_ask:
            self._finished, self._next_ask = self._ask(), time.monotonic() + _ASK_EVERY
        return self._finished

    def _ask(self) -> bool:
        alloc, _, task = self._target
        try:
            if task:  # An agent of the first release knows only this request.
                return bool(ask(self._folder, "alloc_logs", alloc=alloc, task=task)["finished"])
            return bool(ask(self._folder, "alloc_find", name=alloc, by_job=False)["finished"])
        except (NoAgent, Inconclusive):
            return False  # Output goes on while the agent is away.
        except InputError:
            return True  # It has been collected.
