"""One cgroup for each run of a task, all in one home beneath the agent's own cgroup.

A task's cgroup is named after the task, and every home is saved before it is used. So a later
agent finds a run's cgroup even if it was started somewhere else, or no identity was ever stored.
"""

import contextlib
import errno
import hashlib
import json
import logging
import os
from pathlib import Path

from ..keeper.oom import V1_COUNTER, V2_COUNTER
from .cgroup_layout import Cgroup, claim_own, exists, own_cpuset_v1, write

VERSION = 1
_PREFIX = "allocward-"
_MAX_NAME = 200

log = logging.getLogger("allocward")


class Cgroups:
    def __init__(self, directory: Path, keeper: int | None) -> None:
        status = directory.stat()  # Containers that share a cgroup may all have the same path.
        owner = b"%s %d %d" % (bytes(directory), status.st_dev, status.st_ino)
        self.home = _tried(claim_own(keeper).child(_PREFIX + _digest(owner)))
        self._home_made = False
        self._file = directory / "cgroups.json"
        saved = self._load()
        earlier = [home for home in saved if any(map(exists, home.directories))]
        self._homes = list(dict.fromkeys([self.home, *earlier]))
        if self._homes != saved:
            self._save()

    def shortcomings(self, enforce_memory: bool) -> str | None:
        """What cannot be promised here."""
        if not self.home.directories:
            return (
                "no cgroup can be made here: a stop misses processes that leave their task's "
                "process group, memory limits are not enforced, and OOM kills show as signal 9"
            )
        if enforce_memory and not self.home.memory:
            return (
                "the memory controller is not delegated to this process: memory limits are not "
                "enforced, and OOM kills show as signal 9"
            )
        return None

    def create(self, key: str, memory_limit: int | None) -> Cgroup:
        cgroup = self.home.child(_name(key))
        if not self._home_made:
            _make_home(self.home)
            self._home_made = True
        try:
            _make(cgroup)
        except FileNotFoundError:  # someone else has tidied up
            _make_home(self.home)
            _make(cgroup)
        if memory_limit:
            _limit_memory(cgroup, memory_limit)
        return cgroup

    def hold_to_cores(self, key: str, cores: str) -> str | None:
        """After `create`. Returns a v1 cpuset that the task has to join. Raises OSError."""
        if not self.home.directories:
            raise OSError(errno.EPERM, "no cgroup can be made here")
        if own := own_cpuset_v1():
            name = os.path.basename(self.home.directories[0])
            return self._make_cpuset(f"{own}/{name}", key, cores)
        if not (home := self.home.unified):
            raise OSError(errno.ENOENT, "the cpuset controller is not mounted")
        # In a cgroup that holds processes, +cpuset would succeed, and make its children unusable.
        if self.home.memory != home:
            raise OSError(errno.EBUSY, "the agent's cgroup is not delegated to it alone")
        for directory in (os.path.dirname(home), home):
            write(directory, "cgroup.subtree_control", "+cpuset")
        write(f"{home}/{_name(key)}", "cpuset.cpus", cores)
        return None

    def _make_cpuset(self, home: str, key: str, cores: str) -> str:
        """Its hierarchy is one more home, so it is found and swept like the others."""
        if Cgroup(home) not in self._homes:
            self._homes.append(Cgroup(home))
            self._save()
        cpuset = f"{home}/{_name(key)}"
        for directory in (home, cpuset):
            _make(Cgroup(directory))
            for name in ("cpuset.cpus", "cpuset.mems"):  # A new one has none of either.
                write(directory, name, Path(directory).with_name(name).read_text())
        write(cpuset, "cpuset.cpus", cores)
        return cpuset

    def find(self, key: str) -> list[Cgroup]:
        """Raises OSError if it cannot tell."""
        names = _name(key), _name_in_first_release(key)
        candidates = (home.child(name) for home in self._homes for name in names)
        return [found for found in candidates if any(map(exists, found.directories))]

    def tidy(self) -> None:
        """Remove the homes that are empty."""
        self._home_made = False
        for home in self._homes:
            for directory in home.directories:
                with contextlib.suppress(OSError):
                    os.rmdir(directory)

    def _load(self) -> list[Cgroup]:
        try:
            saved = json.loads(self._file.read_bytes())
            homes = [Cgroup(*home) for home in saved["homes"] if saved["version"] == VERSION]
            names = [Path(path).name for home in homes for path in home.directories]
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            return []  # never synced, since a power cut takes the cgroups too
        return homes if all(name.startswith(_PREFIX) for name in names) else []

    def _save(self) -> None:
        draft = self._file.with_suffix(".new")
        try:
            draft.write_text(json.dumps({"version": VERSION, "homes": self._homes}))
            draft.replace(self._file)
        except OSError as error:
            log.warning("cannot save where the tasks' cgroups are: %s", error.strerror)


def oom_counter(cgroup: Cgroup) -> str | None:
    return cgroup.memory and f"{cgroup.memory}/{V1_COUNTER if cgroup.memory_v1 else V2_COUNTER}"


def _name(key: str) -> str:
    """Any user can read it, and with an allocation's whole ID could reach its files."""
    alloc_id, _, task = key.partition("/")
    return f"{alloc_id[:8]}.{task[:_MAX_NAME]}.{_digest(key.encode())}"


def _name_in_first_release(key: str) -> str:
    name = key.replace("/", ".")
    return name if len(name) <= _MAX_NAME else f"{name[:_MAX_NAME]}.{_digest(key.encode())}"


def _digest(data: bytes) -> str:
    return hashlib.blake2s(data, digest_size=6).hexdigest()


def _tried(home: Cgroup) -> Cgroup:
    """Those of its directories that can really be made."""
    usable = []
    for directory in home.directories:
        with contextlib.suppress(OSError):
            _make(Cgroup(directory))
            usable.append(directory)
            os.rmdir(directory)
    return Cgroup(*(path if path in usable else None for path in home))


def _make(cgroup: Cgroup) -> None:
    for directory in cgroup.directories:
        with contextlib.suppress(FileExistsError):
            os.mkdir(directory, 0o755)


def _make_home(home: Cgroup) -> None:
    _make(home)
    if home.memory and not home.memory_v1:
        write(home.memory, "cgroup.subtree_control", "+memory")


def _limit_memory(cgroup: Cgroup, limit: int) -> None:
    """Swap counts too. Its files are missing where the kernel does not account for it."""
    if cgroup.memory_v1:
        write(cgroup.memory_v1, "memory.limit_in_bytes", limit)
        write(cgroup.memory_v1, V1_COUNTER, 0)  # "never kill" is inherited, and would hang the task
        try:
            write(cgroup.memory_v1, "memory.memsw.limit_in_bytes", limit)
        except FileNotFoundError:
            write(cgroup.memory_v1, "memory.swappiness", 0)
    elif cgroup.memory:
        write(cgroup.memory, "memory.max", limit)
        with contextlib.suppress(FileNotFoundError):
            write(cgroup.memory, "memory.swap.max", 0)
