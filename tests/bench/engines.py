"""One run of the search or the simulator, or of its peer. Each returns figures by name."""

import re
import subprocess
import time
from pathlib import Path

MODEL = Path(__file__).with_name("two_phase.pml")


def two_phase(managers, folder):
    from allocward.properties.search.explore import Exploration
    from support.two_phase import two_phase

    began = time.perf_counter()
    search = Exploration(*two_phase(managers)).run()
    seconds = time.perf_counter() - began
    if search.cut_short:
        raise RuntimeError(f"the search is not complete: {search.cut_short}")
    return {"time": seconds, "states": len(search.states), "edges": search.edges}


def spin(managers, folder):
    """Its time includes compilation. Its rate, which our own machine is held to, does not."""

    def run(*command):
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)

    began = time.perf_counter()
    run("spin", f"-DN={managers}", "-a", MODEL)
    run("gcc", "-O2", "-w", "-DNOREDUCE", "-DSAFETY", "-o", "pan", "pan.c")
    compiled = time.perf_counter()
    report = run("./pan").stdout
    ended = time.perf_counter()
    if "errors: 0" not in report or "too small" in report:
        raise RuntimeError(f"spin's search is not complete:\n{report}")
    states = int(re.search(r"(\d+) states, stored", report)[1])
    edges = states - 1 + int(float(re.search(r"(\S+) states, matched", report)[1]))
    rate = edges / (ended - compiled)
    return {"time": ended - began, "states": states, "edges": edges, "rate": rate}


def own_machine(name, folder):
    """One configuration of the default scope, in one process, with monitors and cycle search."""
    from allocward.properties.search.check import search
    from allocward.properties.search.scopes import SCOPES

    configuration = next(found for found in SCOPES["default"] if found.name == name)
    began = time.process_time()
    result = search(configuration)
    seconds = time.process_time() - began
    if result.cut_short or result.counterexamples:
        raise RuntimeError(f"`{name}` fails: {result.cut_short or list(result.counterexamples)}")
    return {"rate": result.edges / seconds, "edges": result.edges}


def simulator(runs, folder):
    from allocward.properties.random.rules import Rules
    from allocward.properties.random.simulate import simulate
    from allocward.properties.worlds.simulated.world import simulated

    return _rule_rate(Rules, lambda: simulate(simulated(), seed=0, examples=runs))


def soak(runs, folder):
    """What each process of a soak does. The time includes each run's beginning and settling."""
    from allocward.properties.random.rules import EVERY_RULE
    from allocward.properties.random.simulate import simulate
    from allocward.properties.worlds.simulated.world import simulated

    executions = 0

    def counted(rule):
        def fire(rules):
            nonlocal executions
            executions += 1
            rule(rules)

        return fire

    EVERY_RULE[:] = map(counted, EVERY_RULE)
    began = time.process_time()
    simulate(simulated(), seed=0, examples=runs, plain=True)
    return {"rate": executions / (time.process_time() - began)}


def empty_rules(runs, folder):
    import hypothesis
    from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

    from allocward.properties.random.simulate import STEPS_A_RUN

    class Empty(RuleBasedStateMachine):
        @rule()
        def one(self):
            pass

        @rule()
        def two(self):
            pass

        @rule()
        def three(self):
            pass

    settings = hypothesis.settings(
        max_examples=runs,
        stateful_step_count=STEPS_A_RUN,
        database=None,
        deadline=None,
        derandomize=True,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    return _rule_rate(Empty, lambda: run_state_machine_as_test(Empty, settings=settings))


def _rule_rate(machine, work):
    """Rule executions a CPU second. Hypothesis checks invariants at the start and after each."""
    executions = 0
    check_invariants = machine.check_invariants

    def counting(self, *arguments):
        nonlocal executions
        executions += hasattr(self, "has_begun")
        self.has_begun = True
        check_invariants(self, *arguments)

    machine.check_invariants = counting
    began = time.process_time()
    work()
    return {"rate": executions / (time.process_time() - began)}
