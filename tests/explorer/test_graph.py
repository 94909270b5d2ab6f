"""The page's graph, held against the real agent."""

import random
from functools import cache

import pytest

from allocward.model.specs import GroupSpec
from allocward.properties.defects import DEFECTS
from allocward.properties.explorer import menu
from allocward.properties.explorer.counterexamples import counterexample
from allocward.properties.explorer.graph import StateGraph
from allocward.properties.explorer.growth import Growth, Seed
from allocward.properties.explorer.jobs import PageJob, default_job, seeds_for, with_kept_jobs
from allocward.properties.explorer.layout import diagram
from allocward.properties.explorer.machines import EVERY_MACHINE, MACHINES, NAMES, Decisions
from allocward.properties.explorer.page import FEWEST_EDGES
from allocward.properties.play import play
from allocward.properties.reports.story import describe_fact
from allocward.properties.scenario import Scenario
from allocward.properties.search import scopes
from allocward.properties.steps import SETTINGS, Do, Placement, Step

DECISIONS = Decisions()


@cache
def grown(job, edges):
    growth = Growth(StateGraph(job.placements, DECISIONS), 0, edges)
    growth.grow(seeds_for(job, 0), start_cost=menu.OTHER * job.is_kept)
    return growth


def random_walk(growth, machine, rng):
    state, walk = growth.graph.start, []
    for _ in range(rng.randrange(4, 25)):
        held = [(step, edge) for step in state.edges if (edge := state.edge(step, machine))]
        if not held:
            break
        # Otherwise most walks would use up the bounds before a task has started.
        weights = [12 if menu.group_of(step) == "progress" else 1 for step, _ in held]
        walk += rng.choices(held, weights)
        state = walk[-1][1].target
    return walk


def assert_the_real_agent_agrees(growth, machine, walk):
    """Returns the invariants that broke."""
    scenario = Scenario(growth.graph.placements, tuple(step for step, _ in walk))
    real, where = play(scenario, MACHINES[machine]), (NAMES[machine], scenario.to_json())
    assert real.skipped == [], where
    broken = set()
    for (_, edge), result in zip(walk, real.step_results, strict=False):
        situation, consequences = edge.target.situation, edge.consequences
        entries = [pending.entry for pending in situation.store.allocations]
        assert entries == [case.entry for case in result.after.cases], where
        assert set(consequences.violations) - broken == set(result.violations), where
        broken.update(consequences.violations)
        said = {describe_fact(*each) for each in result.facts} - {None}
        assert set(consequences.said) == said, where
        if not situation.node.disk_full:
            numbers = [number for _, theirs in consequences.firings for number in theirs]
            rows = [DECISIONS.firings.listed[number].row for number in numbers]
            assert [row for row in rows if row.to] == [row for row in result.fired if row.to], where
            assert set(rows) <= set(result.fired), where
    last = walk[-1][1].target
    offered = {step for step in real.options if step.do not in SETTINGS}
    assert {*last.menu.steps, menu.SETTLE} == offered, where
    if ending := growth.endings.known(last, machine):
        assert broken | ending.violations == set(real.violations), where
    return real.broken


def walk_at_random(growth, walks):
    rng, steps, broken = random.Random(23), set(), set()
    for number in range(walks):
        machine = number % len(NAMES)
        walk = random_walk(growth, machine, rng)
        broken.update(assert_the_real_agent_agrees(growth, machine, walk))
        steps.update(step for step, _ in walk)
    return steps, broken


def test_random_walks_go_the_same_way_on_the_real_agent():
    steps, broken = walk_at_random(grown(default_job(), 1200), 120)
    assert {Do.REBOOT, Do.EXIT, Do.STOP, Do.START_AGENT} <= {step.do for step in steps}
    assert broken


@pytest.mark.slow
@pytest.mark.parametrize(
    "configuration",
    [scopes.PAUSE, scopes.TEMPLATES, scopes.STICKY, scopes.BATCH_TASK],
    ids=lambda configuration: configuration.name,
)
def test_so_do_those_of_other_jobs(configuration):
    steps, _ = walk_at_random(grown(PageJob("", configuration.placements), 2000), 105)
    assert len({step.do for step in steps}) > 12


@pytest.mark.slow
def test_a_whole_page_has_what_it_claims_and_the_stories_that_reviewers_ask_about():
    growth = grown(default_job(), 30_000)
    steps, _ = walk_at_random(growth, 600)
    assert any(step.crash_after is not None for step in steps)
    assert growth.cost_held > menu.MOST
    stories = {
        "place:a settle exit:a/web=1 settle crash_agent stop:a wait=1 start_agent deliver:a/web "
        "deliver:a/web deliver:a/web settle wait=1 settle": "a/web gets SIGINT",
        "place:a settle reboot reuse_pid:a/web reuse_address start_agent settle wait=1 "
        "settle": "a/web starts to run",
    }
    for story, last_words in stories.items():
        state = growth.graph.start
        for token in story.split():
            edge = state.edge({menu.token(step): step for step in state.edges}[token], 0)
            state = edge.target
        assert last_words in edge.consequences.said


def test_even_the_smallest_page_has_the_whole_life_of_a_job_with_lifecycle_roles():
    tasks = scopes.ROLES["prestart"], scopes.BATCH, scopes.ROLES["poststop"]
    job = PageJob("", (Placement("a", GroupSpec(tasks)),))
    state = grown(job, FEWEST_EDGES).graph.start.edge(Step(Do.PLACE, "a"), 0).target
    for task in tasks:
        state = state.edge(menu.SETTLE, 0).target
        state = state.edge(Step(Do.EXIT, "a", task.name, 0), 0).target
    assert "allocation a is reported complete" in state.edge(menu.SETTLE, 0).consequences.said


def test_every_path_that_is_cheaper_than_the_stated_bound_is_held_with_its_ending():
    growth = grown(default_job(), 1200)
    assert growth.cost_held > menu.COMMON
    costs, todo = {}, [(0, growth.graph.start)]
    while todo:
        cost, state = todo.pop()
        if costs.get(state, growth.cost_held) <= cost:
            continue
        costs[state] = cost
        assert growth.endings.known(state, 0)
        for price, steps in state.menu.by_cost.items():
            if cost + price < growth.cost_held:
                todo += ((cost + price, state.edge(step, 0).target) for step in steps)
    assert len(costs) > 50


@pytest.mark.parametrize("name", DEFECTS)
def test_even_the_smallest_page_has_a_counterexample_that_the_real_agent_confirms(name):
    defect, machine = DEFECTS[name], NAMES.index(name)
    [job] = [job for job in with_kept_jobs([]) if job.placements == defect.scenario.placements]
    growth = grown(job, 100)
    steps = counterexample(growth.graph.start, growth.endings, machine, defect.breaks)
    state, walk = growth.graph.start, []
    for step in steps:
        walk.append((step, state.edge(step, machine)))
        state = walk[-1][1].target
    assert defect.breaks in assert_the_real_agent_agrees(growth, machine, walk)
    assert counterexample(growth.graph.start, growth.endings, 0, None) is None


def test_a_scenario_may_have_steps_that_no_menu_offers_and_steps_that_cannot_happen():
    steps = [
        Step(Do.PLACE, "a"),
        Step(Do.START_AGENT),
        Step(Do.SETTLE),
        Step(Do.EXIT, "a", "web", 7),
        Step(Do.SETTLE, crash_after=1),
        Step(Do.WAIT, value=3),
    ]
    growth = Growth(StateGraph(default_job().placements, DECISIONS), 0, 50)
    growth.grow([Seed(steps, EVERY_MACHINE, 0)], start_cost=menu.OTHER)
    state, walk = growth.graph.start, []
    for step in steps:
        if edge := state.edge(step, 0):
            walk.append((step, edge))
            state = edge.target
    assert [step for step, _ in walk] == [steps[0], *steps[2:]]
    assert assert_the_real_agent_agrees(growth, 0, walk) == []
    assert state.edge(Step(Do.START_AGENT), 0)


@pytest.mark.parametrize("table", ["task", "allocation", "node"])
def test_a_diagram_has_a_place_for_every_state_and_an_arrow_for_every_move(table):
    grown(default_job(), 1200)
    drawn = diagram(table)
    places = {state["name"]: state["at"] for state in drawn["states"]}
    assert set(places) == {state for each in MACHINES for state in getattr(each, table).states}
    assert len(set(places.values())) == len(places)
    fired = (each for each in DECISIONS.firings.listed if each.table == table)
    moves = {(each.source, each.target) for each in fired if each.source != each.target}
    assert moves and moves <= {(arrow["from"], arrow["to"]) for arrow in drawn["arrows"]}
