"""One allocation, driven event by event through `step`."""

from allocward.model import effects as fx
from allocward.model.events import Copy, Event, Exit, Identity, On
from allocward.model.machine import SOUND
from allocward.model.specs import GroupSpec
from allocward.model.states import Entry

OURS = Identity("boot", 7, 100, 55)


class Driven:
    def __init__(self, *tasks, index=10, **group):
        self.spec = GroupSpec(tasks, **group)
        self.entry, self.effects, self.notes = Entry(), (), []
        self.send(On.COPY, copy=Copy(self.spec, index))
        self.send(On.CLEARED)

    def send(self, kind, task=None, **fields):
        self.entry, self.effects = SOUND.step(self.entry, Event(kind, task, **fields))
        self.notes += self.only(fx.Note)
        return self

    def only(self, kind):
        return [effect for effect in self.effects if isinstance(effect, kind)]

    def acts(self):
        return [type(act).__name__ for act in self.only(fx.Act)]

    def task(self, name):
        return next(task for task in self.entry.allocation.tasks if task.spec.name == name)

    def types(self, name):
        return [str(note.type) for note in self.notes if note.task == name]

    def launch(self, name):
        self.send(On.PREPARED, name).send(On.SPAWNED, name, process=OURS)
        return self.send(On.LAUNCHED, name)

    def end(self, name, code, **swept):
        return self.send(On.EXITED, name, exit=Exit(code)).send(On.SWEPT, name, **swept)

    def stop(self, index=11):
        return self.send(On.COPY, copy=Copy(self.spec, index, wanted=False))
