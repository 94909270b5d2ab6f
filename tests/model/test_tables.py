"""The tables are whole, unambiguous and connected, and `apply` obeys the `transitions` machines."""

from itertools import product

import networkx as nx
import pytest

from allocward.model import checks, deployments, health, slots
from allocward.model.allocation import ALLOCATION
from allocward.model.events import (
    ClientStatus,
    Copy,
    Event,
    EventType,
    Exit,
    Identity,
    Notice,
    On,
)
from allocward.model.node import NODE
from allocward.model.specs import (
    ChangeMode,
    ChangeRule,
    GroupSpec,
    Mode,
    RestartPolicy,
    Role,
    TaskSpec,
)
from allocward.model.states import Allocation, Entry, Outcome, Phase, Stage, Task, Wish
from allocward.model.table import OTHERWISE, Table, Turn, Undecided, move
from allocward.model.task import TASK, WITH_PROCESS

SAVED = Identity("boot", 7, 100)
TROUBLE = Notice(EventType.DRIVER_FAILURE, "no such file")


def task_cases(phase, kind):
    """Every value of every field that a guard of this event can read."""
    policies = [RestartPolicy(n, mode=mode) for n in (0, 1) for mode in Mode]
    resumes = WITH_PROCESS if phase is Phase.PROBING else [None]
    if kind is On.SWEPT:
        for policy, batch, wish, outcome, used in product(policies, (0, 1), Wish, Outcome, (0, 1)):
            spec = TaskSpec("t", batch=bool(batch), restart=policy)
            yield Task(spec, phase, wish, SAVED, outcome, attempts=used), Event(kind, "t")
        return
    if kind in (On.TEMPLATE_CHANGED, On.SPLAY_OVER):
        for wish, resume, mode in product(Wish, resumes, ChangeMode):
            changes = (ChangeRule(mode),)
            task = Task(TaskSpec("t"), phase, wish, SAVED, resume=resume, changes=changes)
            yield task, Event(kind, "t", changes=changes)
        return
    if kind is On.DATA_MISSING:
        yield from ((Task(TaskSpec("t", role), phase), Event(kind, "t")) for role in Role)
        return
    seen = (None, SAVED, SAVED._replace(start=1)) if kind is On.PROBED else [None]
    endings = [Exit(ran=ran, oom=oom) for ran, oom in product((False, True), repeat=2)]
    for delay, wish, resume, process, ending, notice in product(
        (0, 1), Wish, resumes, seen, endings, (None, TROUBLE)
    ):
        task = Task(TaskSpec("t", shutdown_delay=delay), phase, wish, SAVED, resume=resume)
        yield task, Event(kind, "t", process, ending, notice)


def allocation_cases(phase, kind):
    specs = (
        TaskSpec("init", Role.PRESTART),
        TaskSpec("proxy", Role.PRESTART, sidecar=True),
        TaskSpec("boss", leader=True),
        TaskSpec("web"),
        TaskSpec("cleanup", Role.POSTSTOP),
    )
    shapes = [{}, {"phase": Phase.RUNNING}, {"phase": Phase.DEAD}]
    odd = [{"phase": Phase.DEAD, "failed": True}, {"phase": Phase.SIGNALLED, "wish": Wish.RERUN}]
    each = [shapes, shapes, shapes, shapes + odd, shapes[::2]]
    if kind is not On.REVIEW:
        each = [shapes[2:], shapes[1:2], shapes, shapes + odd, shapes[:1]]
    leaderless = tuple(spec._replace(leader=False) for spec in specs)
    groups = [GroupSpec(specs), GroupSpec(specs, 1, 1), GroupSpec(leaderless)]
    groups.append(GroupSpec(specs, has_network=True))
    if phase in (Stage.QUEUED, Stage.MIGRATING) and kind is not On.REVIEW:
        groups += [GroupSpec(specs, has_network=own, is_sticky=True) for own in (False, True)]
        each = [shapes[::2]] * len(specs)
    for group, cut_off, *fields in product(groups, (False, True), *each):
        tasks = tuple(Task(spec, **shape) for spec, shape in zip(group.tasks, fields, strict=True))
        yield Allocation(group, tasks, phase, cut_off=cut_off), Event(kind, copy=Copy(group, 1))


def node_cases(phase, kind):
    group = GroupSpec((TaskSpec("t"),))
    held = [Allocation(group, (Task(*group.tasks),), stage) for stage in (Stage.UP, Stage.FINISHED)]
    for allocation, index, wanted, shown in product(held, (4, 5, 6), (False, True), ClientStatus):
        event = Event(kind, copy=Copy(group, index, wanted, shown), list_index=index)
        yield Entry(phase, 5, allocation), event


def check_cases(phase, kind):
    for limit, failures in product(range(3), repeat=2):
        yield checks.CheckWatch(limit, phase, failures), checks.CheckEvent(kind)


def health_cases(phase, kind):
    yield health.Health(phase), health.HealthEvent(kind)


def slot_cases(phase, kind):
    for unlimited, recent, outdated in product((False, True), (0, 1), (False, True)):
        policy = slots.ReschedulePolicy(attempts=1, unlimited=unlimited)
        yield slots.Slot(phase, outdated=outdated), slots.SlotEvent(kind, policy, recent)


def deployment_cases(phase, kind):
    for outdated, verdict, reverts, stable in product((0, 1), health.Verdict, (0, 1), (None, 0)):
        slot = slots.Slot(slots.FILLED, outdated=bool(outdated), health=verdict)
        group = deployments.DeployedGroup("g", 1, reverts, (deployments.DeployedSlot(0, slot, 1),))
        yield deployments.Deployment(phase), deployments.DeploymentEvent(kind, (group,), stable)


CASES = {
    NODE: node_cases,
    ALLOCATION: allocation_cases,
    TASK: task_cases,
    checks.CHECK: check_cases,
    health.HEALTH: health_cases,
    slots.SLOT: slot_cases,
    deployments.DEPLOYMENT: deployment_cases,
}
every_table = pytest.mark.parametrize("table", CASES, ids=lambda table: table.name)


def cases_of(table, cases=None):
    for phase, kind in product(table.states, table.events):
        yield from (cases or CASES[table])(phase, kind)


def fitting_rows(table, state, event):
    """Worked out from the rows alone, without the machine that they build."""
    turn = Turn(state, event)
    rows = [row for row in table.rows if event.kind in row.events]
    fits = [
        row
        for row in rows
        if state.phase in row.sources
        and all(guard(turn) for guard in row.when)
        and not any(guard(turn) for guard in row.unless)
    ]
    return fits or [row for row in rows if row.sources == OTHERWISE]


@every_table
def test_exactly_one_row_decides_each_state_and_event(table):
    used = set()
    for state, event in cases_of(table):
        rows = fitting_rows(table, state, event)
        assert len(rows) == 1, (state, event, [row.why for row in rows])
        used.add(id(rows[0]))
    assert [row.why for row in table.rows if id(row) not in used] == []


def test_a_gap_and_an_overlap_would_be_seen():
    exited = TASK.find(Phase.RUNNING, On.EXITED)
    doubled = TASK.replacing(exited, exited, exited.but(to=Phase.DEAD))
    case = Task(TaskSpec("t"), Phase.RUNNING), Event(On.EXITED, "t")
    assert len(fitting_rows(doubled, *case)) == 2
    gapped = Table("task", Phase, [], [move(Phase.WAITING, On.EXITED, Phase.DEAD, why="")])
    assert fitting_rows(gapped, *case) == []
    with pytest.raises(Undecided):
        gapped.apply(*case)


def test_every_kind_of_event_belongs_to_a_table():
    assert {*NODE.events, *ALLOCATION.events, *TASK.events} == set(On)


@every_table
def test_every_state_is_reachable_and_can_reach_an_end(table):
    graph = nx.DiGraph()
    graph.add_nodes_from(table.states)
    graph.add_edges_from((s, row.to) for row in table.rows if row.to for s in row.sources)
    start = table.states[0]
    assert nx.descendants(graph, start) | {start} == set(table.states)
    ending = set(table.ends).union(*(nx.ancestors(graph, end) for end in table.ends))
    assert ending == set(table.states)


@every_table
def test_apply_agrees_with_the_transitions_machine(table):
    machine = table.build_machine()

    class Model:
        pass

    model = Model()
    machine.add_model(model)
    for state, event in cases_of(table):
        turn = Turn(state, event)
        machine.set_state(str(state.phase), model)
        assert model.trigger(str(event.kind), turn)
        after, effects, _ = table.apply(state, event)
        assert (turn.state._replace(phase=model.state), turn.effects) == (after, effects)


@every_table
def test_every_row_gives_its_reason(table):
    assert all(row.why.endswith(".") and row.section for row in table.rows)


def test_find_names_what_it_could_not_settle():
    with pytest.raises(LookupError, match="task rows fit swept in sweeping"):
        TASK.find(Phase.SWEEPING, On.SWEPT)
