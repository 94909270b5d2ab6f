"""Scenarios of one task for the Linux rig, and what came of them."""

from allocward.model.invariants import facts as f
from allocward.model.specs import GroupSpec, RestartPolicy, TaskSpec
from allocward.properties.lab import cgroups, namespaces
from allocward.properties.lab.engine import why_no_engine
from allocward.properties.lab.program import nomad_release
from allocward.properties.play import SETTLE
from allocward.properties.scenario import Scenario
from allocward.properties.steps import Do, Placement, Step
from support.isolation import need_namespaces
from support.needs import need


def need_driver(driver):
    need_namespaces()
    if driver != "raw_exec":
        need(namespaces.is_real_root(), "root")
        need_memory_cgroup()
    if driver == "docker":
        reason = why_no_engine()
        need(reason is None, f"a Docker engine ({reason})")


def is_lost_exit_status(message):
    """On a busy machine, Nomad loses that in a few stops of any scenario; 1.6 only seldom."""
    return nomad_release() >= (1, 7) and "is said to be unknown" in message


def passed_over(result):
    steps = enumerate(result.step_results, 1)
    return [(number, each.step) for number, each in steps if not each.taken]


def web(do, value=None):
    return Step(do, "a", "web", value)


def scenario(*steps, attempts=9):
    task = TaskSpec("web", restart=RestartPolicy(attempts, 600, 0), kill_timeout=1)
    placement = Placement("a", GroupSpec((task,)), (("web", 0),))
    return Scenario((placement,), (Step(Do.PLACE, "a"), SETTLE, *steps))


def facts_of(result, kind):
    return [
        fact
        for step_result in result.step_results
        for _, fact in step_result.facts
        if type(fact) is kind
    ]


def told_exits(result):
    return [fact.exit[:3] for fact in facts_of(result, f.Recorded) if fact.exit]


def need_memory_cgroup():
    need(cgroups.own().memory, "a memory cgroup to make others beneath")
