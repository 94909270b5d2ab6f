"""What the agent does around `step`: commits, timers, collection and the cap on history."""

from allocward.formats.history import TaskEvent, TaskHistory
from allocward.impl.agent import Agent
from allocward.impl.ports import Deadline, StoreError
from allocward.impl.timers import Timers
from allocward.model import effects as fx
from allocward.model.events import Copy, Event, EventType, Exit, On
from allocward.model.node_rules import MAX_TASK_EVENTS
from allocward.model.specs import GroupSpec, TaskSpec
from allocward.properties.worlds.simulated.agent_ports import added_events
from support.driven import OURS

SECOND = 10**9
GROUP = GroupSpec((TaskSpec("web"),), shutdown_delay=10)


class Assigned:
    previous_id = None


class Ports:
    """A store in memory, a clock, and a host and plane that only note what they are asked."""

    def __init__(self):
        self.stored, self.acts, self.commits = {}, [], 0
        self.full, self.now, self.wall_offset = False, 0, 0

    def monotonic(self):
        return self.now

    def time_ns(self):
        return (1000 + self.now + self.wall_offset) * SECOND

    def load(self):
        return list(self.stored.values())

    def tombstone(self, alloc_id):
        return None

    def commit(self, changes, durable=True):
        if self.full:
            raise StoreError("the disk is full")
        self.commits += durable
        self.stored |= {change.held.id: change.held for change in changes}

    def perform(self, held, act):
        self.acts.append((held.id, type(act)))

    def __getattr__(self, name):
        return lambda *_: None

    def agent(self, **options):
        agent = Agent(self, self, **options)
        agent.start(self, self)
        agent.turn()
        return agent


def place(agent, *ids):
    for alloc_id in ids:
        agent.offer(alloc_id, Copy(GROUP, 1), Assigned())
    agent.turn()
    agent.turn()


def launch(agent, alloc_id):
    for kind in (On.PREPARED, On.SPAWNED, On.LAUNCHED):
        agent.post(alloc_id, Event(kind, "web", OURS))
        agent.turn()


def stop(agent, alloc_id):
    agent.offer(alloc_id, Copy(GROUP, 2, wanted=False), Assigned())
    agent.turn()


def test_events_that_are_ready_together_share_one_commit():
    ports = Ports()
    place(ports.agent(), *"abcde")
    assert (ports.commits, len(ports.stored)) == (2, 5)


def test_only_the_commits_before_a_preparation_or_a_fork_go_unsynced():
    ports, synced = Ports(), []
    agent = ports.agent()
    place(agent, "a")
    launch(agent, "a")
    run = (On.EXITED, On.SWEPT, On.BACKOFF_OVER, On.PREPARED, On.SPAWNED, On.LAUNCHED)
    for kind in run:
        before = ports.commits
        agent.post("a", Event(kind, "web", OURS, exit=Exit(1)))
        agent.turn()
        synced.append(ports.commits > before)
    assert synced == [True, True, False, False, True, True]


def test_a_commit_that_answers_a_request_is_synced():
    ports = Ports()
    agent = ports.agent()
    place(agent, "a")
    before = ports.commits
    agent.post("a", Event(On.PREPARED, "web"), lambda _: None)
    agent.turn()
    assert ports.commits == before + 1


def test_one_exit_touches_no_other_allocation():
    ports = Ports()
    agent = ports.agent()
    place(agent, "a", "b")
    launch(agent, "a")
    other, ports.acts = ports.stored["b"], []
    agent.post("a", Event(On.EXITED, "web", exit=Exit(1)))
    agent.turn()
    assert ports.stored["b"] is other
    assert {alloc_id for alloc_id, _ in ports.acts} == {"a"}


def test_a_failed_write_does_nothing_keeps_facts_and_fails_requests():
    ports, answers = Ports(), []
    agent = ports.agent()
    place(agent, "a", "b")
    launch(agent, "a")
    launch(agent, "b")
    ports.full, ports.acts = True, []
    agent.post("a", Event(On.EXITED, "web", exit=Exit(7)))
    agent.post("b", Event(On.SIGNAL, "web", text="SIGHUP"), answers.append)
    agent.turn()
    assert (ports.acts, answers, agent.next_turn()) == ([], ["the disk is full"], 1)
    ports.full = False
    agent.turn()
    assert ports.acts == [("a", fx.Deregister), ("a", fx.Sweep)]
    assert agent.store_error is None
    assert ports.stored["a"].histories["web"].events[-1].note.exit.code == 7


def test_a_deadline_stands_across_a_crash():
    ports = Ports()
    agent = ports.agent()
    place(agent, "a")
    launch(agent, "a")
    stop(agent, "a")
    ports.now = 6
    assert ports.agent().next_turn() == 10


def test_a_clock_set_back_cannot_stretch_a_wait():
    ports = Ports()
    agent = ports.agent()
    place(agent, "a")
    launch(agent, "a")
    stop(agent, "a")
    ports.wall_offset = -900
    assert ports.agent().next_turn() == 10


def test_the_oldest_finished_allocations_are_collected_over_the_limit():
    ports = Ports()
    agent = ports.agent(max_finished=1)
    place(agent, *"abc")
    for alloc_id in "bac":
        stop(agent, alloc_id)
        agent.post(alloc_id, Event(On.SWEPT, "web"))
        agent.turn()
    agent.turn()
    assert [alloc_id for alloc_id, act in ports.acts if act is fx.Remove] == ["b", "a"]


def test_cancelled_timers_do_not_pile_up():
    ports = Ports()
    timers = Timers(ports)
    for n in range(10_000):
        timers.follow(
            "a", {(None, On.DELAY_OVER): Deadline(ports.time_ns() + (n + 1) * SECOND, 1e9)}
        )
    assert (timers.next_due(), len(timers._heap) < 200) == (10_000, True)


def test_history_loses_only_its_oldest_events_at_the_cap():
    history = TaskHistory()
    for time in range(MAX_TASK_EVENTS + 5):
        event = TaskEvent(time, fx.Note("web", type=EventType.RESTARTING, message=""))
        before, history = history, history.adding(event)
        assert list(added_events(before.events, history.events)) == [event]
    assert (history.events[0].time, history.restarts) == (5, MAX_TASK_EVENTS + 5)
    assert added_events(history.events, history.events[1:]) is None
    assert added_events(history.events, history.events[::-1][1:]) is None
