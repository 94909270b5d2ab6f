"""`job restart`: restart a job's allocations in batches, each once the last runs again."""

import argparse
import math
import sys
import time
from typing import Any, NamedTuple

from ..formats.errors import Inconclusive, InputError
from ..formats.phrases import counted, printable
from ..impl.control.client import NoAgent, ask
from . import exits
from .agent_options import add_data_dir, data_dir, scope
from .arguments import positive
from .job_options import add_job_name

View = dict[str, Any]

_POLL_SECONDS = 0.1


class _BatchSize(NamedTuple):
    amount: int
    is_percent: bool = False

    def of(self, total: int) -> int:
        return math.ceil(total * self.amount / 100) if self.is_percent else self.amount


def configure(parser: argparse.ArgumentParser) -> None:
    add_job_name(parser)
    what = parser.add_mutually_exclusive_group()
    for owner, name in ((parser, "group"), (what, "task")):
        owner.add_argument(
            f"-{name}",
            f"--{name}",
            action="append",
            default=[],
            metavar="NAME",
            help=f"only this {name}; may be repeated",
        )
    for name, meaning in (
        ("all-tasks", "run finished tasks again too, in lifecycle order"),
        ("reschedule", "replace the allocations with new ones"),
    ):
        what.add_argument(f"-{name}", f"--{name}", action="store_true", help=meaning)
    parser.add_argument(
        "-batch-size",
        "--batch-size",
        type=_batch_size,
        default=_BatchSize(1),
        metavar="N|N%",
        help="how many allocations at once (default: 1)",
    )
    parser.add_argument(
        "-batch-wait",
        "--batch-wait",
        type=_seconds,
        default=0,
        metavar="DURATION",
        help="pause between batches, such as 10s (default: none)",
    )
    parser.add_argument("-yes", "--yes", action="store_true", help="go on after a batch has failed")
    parser.add_argument(
        "-on-error", "--on-error", choices=["fail"], help="stop at a failed batch even with -yes"
    )
    add_data_dir(parser)


def _batch_size(text: str) -> _BatchSize:
    return _BatchSize(positive(text.removesuffix("%")), text.endswith("%"))


def _seconds(text: str) -> float:
    from ..formats.go_text import duration

    try:
        nanoseconds = duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(printable(str(error))) from None
    if not 0 <= nanoseconds <= 24 * 3600 * 10**9:
        raise argparse.ArgumentTypeError("expected a duration from 0s to 24h")
    return nanoseconds / 1e9


def run(args: argparse.Namespace) -> int:
    request = {"name": args.name, "groups": args.group, "tasks": args.task}
    targets = ask(data_dir(args), "job_restart_targets", **request, **scope(args))
    size, failed, done = args.batch_size.of(len(targets)), 0, 0
    while done < len(targets):
        time.sleep(args.batch_wait if done else 0)
        batch = [_AllocationRestart(args, target) for target in targets[done : done + size]]
        done += len(batch)
        failed += _finish(batch)
        if failed and (args.on_error or not args.yes):
            break
    name = f'"{printable(args.name)}"'
    if failed:
        left = f", and {len(targets) - done:,} not tried" * (done < len(targets))
        print(f"Job {name}: {counted(failed, 'allocation')} not running again{left}.")
        return exits.VIOLATED
    print(f"Job {name} is restarted: {counted(done, 'allocation')}.")
    return exits.HOLDS


def _finish(batch: list["_AllocationRestart"]) -> int:
    """Return how many have failed."""
    for restart in batch:
        restart.begin()
    while waiting := [restart for restart in batch if not restart.is_over]:
        time.sleep(_POLL_SECONDS)
        for restart in waiting:
            restart.look()
    return sum(restart.has_failed for restart in batch)


class _AllocationRestart:
    """Of one allocation. It is over once the tasks run again, whatever their checks say."""

    def __init__(self, args: argparse.Namespace, target: View) -> None:
        self.is_over = self.has_failed = False
        self._args, self._id, self._name = args, target["ID"], printable(target["Name"])
        self._awaited: list[str] = target["Tasks"]
        self._slot = target["Slot"]
        self._before: View = {}

    def begin(self) -> None:
        args = self._args
        print(f"Restarting allocation {self._id[:8]} ({self._name})", flush=True)
        try:
            self._before = self._ask("status", name=self._id, whole=True)["allocations"][0]
            if args.reschedule:
                self._ask("alloc_stop", alloc=self._id)
                return
            if not (args.task or args.all_tasks):
                states = self._before["TaskStates"]
                self._awaited = [n for n in self._awaited if states[n]["State"] == "running"]
            for task in self._awaited if args.task else [None]:
                self._ask("alloc_restart", alloc=self._id, task=task, all_tasks=args.all_tasks)
        except InputError as error:
            self._fail(str(error))

    def look(self) -> None:
        try:
            now = self._ask("alloc_in_slot", slot=self._slot)
        except InputError as error:
            self._fail(str(error))
            return
        if now is None or (self._args.reschedule and now["ID"] == self._id):
            return
        is_same = now["ID"] == self._id
        earlier = self._before["TaskStates"] if is_same else {}
        tasks = {name: task for name, task in now["TaskStates"].items() if name in self._awaited}
        if not (is_same or self._args.reschedule) or now["DesiredStatus"] == "stop":
            self._fail("it was stopped or replaced meanwhile")
        elif now["ClientStatus"] == "failed" or any(
            _has_failed(task, earlier.get(name)) for name, task in tasks.items()
        ):
            self._fail(f"a task has failed; `allocward status {now['ID'][:8]}` says why")
        elif now["ClientStatus"] == "complete" or all(
            task["StartedAt"] != earlier.get(name, {}).get("StartedAt")
            for name, task in tasks.items()
        ):
            self.is_over = True
            print(f"Allocation {now['ID'][:8]} ({self._name}) has started", flush=True)

    def _ask(self, command: str, **arguments: object) -> Any:
        try:
            return ask(data_dir(self._args), command, **arguments)
        except NoAgent:
            raise Inconclusive("the agent has gone, and the restart is not finished") from None

    def _fail(self, why: str) -> None:
        self.is_over = self.has_failed = True
        print(f"Allocation {self._id[:8]} is not running again: {printable(why)}", file=sys.stderr)


def _has_failed(task: View, before: View | None) -> bool:
    """One restart was asked for. Any further one follows a failure."""
    return bool(task["Failed"] or task["Restarts"] > (before["Restarts"] + 1 if before else 0))
