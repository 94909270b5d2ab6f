"""What tasks really find in their templates' files and in their sticky directories."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from ....impl.prepare.layout import alloc_dir
from ....model.events import Event, On
from ....model.invariants import facts as f
from ...steps import Do
from ..sandbox import jobs
from ..sandbox.processes import Stuck
from ..sandbox.test_processes import FakeTask
from ..simulated import kernel
from ..simulated.state import WorldState
from .agent_process import DATA_DIR
from .steered_templates import Variables

_SHARED_DATA = "alloc/data"


class TemplateTruth:
    """Each task has a variable, with a number for each template. A change counts it up."""

    def __init__(self, world: WorldState) -> None:
        self.rendered_before_removal: set[int] = set()  # slots
        self._world = world
        self._numbers = {slot: [0] * len(rules) for slot, rules in world.templates_of.items()}

    def variables(self) -> Variables:
        return {
            jobs.variable_path(*self._owner(slot)): {
                jobs.template_name(position): str(number) for position, number in enumerate(numbers)
            }
            for slot, numbers in self._numbers.items()
            if not self._world.node.data_missing
        }

    def allows(self, do: Do) -> bool:
        """A simulated change reaches its file at once. A real one needs its data and a disk."""
        world = self._world
        if do is Do.REMOVE_DATA:
            unfinished = (
                s for s in self._numbers if not world.monitored[world.keys[s][0]].finished
            )
            return not any(self._has_files(s) and self._outdated_on_disk(s) for s in unfinished)
        if do is Do.CHANGE_DATA and world.node.data_missing:
            return False
        return not (world.node.disk_full and do in (Do.CHANGE_DATA, Do.DATA_BACK))

    def change(self, slot: int, position: int) -> None:
        self._numbers[slot][position] += 1
        self._note_outdated(slot, position)

    def set_missing(self, is_missing: bool) -> None:
        self._world.node = self._world.node._replace(data_missing=is_missing)
        self.rendered_before_removal = set(filter(self._has_files, self._numbers))

    def end_run(self, slot: int) -> None:
        self._world.places[slot] = self._world.places[slot]._replace(rendering=None)

    def note_event(self, slot: int, event: Event) -> None:
        if slot not in self._numbers:
            return
        world = self._world
        place, facts = world.places[slot], world.facts[world.keys[slot][0]]
        if event.kind in (On.PREPARED, On.TEMPLATE_CHANGED) and self._outdated_on_disk(slot):
            raise Stuck(f"the host says {event.kind} of {place.task}, and a file is out of date")
        if event.kind is On.PREPARED:
            facts.append(f.Rendered(place.task))
            place = place._replace(rendering=kernel.Rendering())
        if event.kind in (On.PREPARED, On.DATA_MISSING):
            world.places[slot] = kernel.stalled(place, event.kind is On.DATA_MISSING, facts)

    def have_read(self, slot: int, process: FakeTask) -> None:
        """It has started, or had a signal. That answers no change which it cannot see."""
        for position, wanted in enumerate(self._texts(slot)):
            found = process.read(f"{jobs.LOCAL}/{jobs.template_name(position)}")
            if found == "":
                raise Stuck(f"{process.task} finds no file for its template {position}")
            if found not in (None, wanted):
                self._note_outdated(slot, position)

    def _note_outdated(self, slot: int, position: int) -> None:
        at, task = self._world.keys[slot]
        rule = self._world.templates_of[slot][position]
        self._world.facts[at].append(f.DataChanged(task or "", rule))

    def _owner(self, slot: int) -> tuple[str, str]:
        at, task = self._world.keys[slot]
        return self._world.placements[at].id, task or ""

    def _texts(self, slot: int) -> list[str]:
        return [jobs.rendered(self._owner(slot)[0], n) for n in self._numbers.get(slot, ())]

    def _on_disk(self, slot: int) -> Iterator[str]:
        alloc, task = self._owner(slot)
        for position in range(len(self._numbers[slot])):
            with contextlib.suppress(FileNotFoundError):
                local = alloc_dir(DATA_DIR, alloc) / task / "local"
                yield (local / jobs.template_name(position)).read_text()

    def _outdated_on_disk(self, slot: int) -> bool:
        return list(self._on_disk(slot)) != self._texts(slot)

    def _has_files(self, slot: int) -> bool:
        """Not those that came with sticky data."""
        own = jobs.rendered(self._owner(slot)[0], "")
        return any(text.startswith(own) for text in self._on_disk(slot))


class StickyTruth:
    """Each task leaves a file in `alloc/data` and in `local`, and says which it finds there."""

    def __init__(self, world: WorldState) -> None:
        self._world = world
        self._is_tried = any(each.group.is_sticky for each in world.placements)
        self._files: dict[str, set[Path]] = {each.id: set() for each in world.placements}

    def note_removal(self, at: int) -> None:
        self._files[self._world.placements[at].id].clear()

    def note_move(self, at: int, beside_previous: bool) -> None:
        """The host says that it is done."""
        alloc, group, _, previous = self._world.placements[at]
        if previous:
            folders = {_SHARED_DATA, *(f"{task.name}/local" for task in group.tasks)}
            self._hand_over(previous, alloc, folders)
        directory = alloc_dir(DATA_DIR, alloc)
        if all((directory / file).exists() for file in self._files[alloc]):
            self._world.facts[at].append(f.Migrated(beside_previous))

    def got_nothing(self, at: int) -> bool:
        alloc = self._world.placements[at].id
        return all(file.name.startswith(f"from.{alloc}.") for file in self._files[alloc])

    def undo_part_of_move(self, at: int) -> None:
        """As if the move had failed at `alloc/data`."""
        alloc, _, _, previous = self._world.placements[at]
        moved = alloc_dir(DATA_DIR, alloc) / _SHARED_DATA
        if previous and any(str(file.parent) == _SHARED_DATA for file in self._files[alloc]):
            moved.rename(alloc_dir(DATA_DIR, previous) / _SHARED_DATA)
            self._hand_over(alloc, previous, {_SHARED_DATA})

    def note_start(self, at: int, process: FakeTask) -> None:
        if not self._is_tried:
            return
        alloc, group, _, _ = self._world.placements[at]
        files, own = self._files[alloc], f"from.{alloc}.{process.task}"
        for folder, inside in ((_SHARED_DATA, jobs.DATA), (f"{process.task}/local", jobs.LOCAL)):
            if (names := process.listed(inside)) is None:
                return
            found = {Path(folder, name) for name in names if name.startswith("from.")}
            if lost := {file for file in files if str(file.parent) == folder} - found:
                raise Stuck(f"{process.task} of {alloc} started without {min(lost)}")
            if found - files and not group.is_sticky:
                raise Stuck(f"{alloc} is not sticky, and has been given {min(found - files)}")
            if process.create(f"{inside}/{own}"):
                files.add(Path(folder, own))

    def _hand_over(self, giver: str, taker: str, folders: set[str]) -> None:
        moved = {file for file in self._files[giver] if str(file.parent) in folders}
        self._files[giver] -= moved
        self._files[taker] |= moved
