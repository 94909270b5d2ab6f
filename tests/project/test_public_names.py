"""What users may rely on, held against the lists in `tests/data/public/`.

A line of those lists is never removed or changed. A new public name gets a new line.
"""

import argparse
import contextlib
import dataclasses
import inspect
import json

import pytest
from typing_extensions import is_typeddict

from allocward import api
from allocward.cli import exits, main, pytest_plugin
from allocward.cli.pytest_rig import RigFixture
from allocward.model.invariants import Invariant
from allocward.properties.defects import DEFECTS
from allocward.properties.steps import FAULT_NAMES, Step
from allocward.properties.subject_traits import Feature
from allocward.traces.causes.explanation import Condition, Trouble
from allocward.traces.conformance.kinds import Signature
from allocward.traces.reports.result import ReplayVerdict
from support.isolation import need_namespaces
from support.needs import ROOT
from support.supervised import Node, job, task

DATA = ROOT / "tests/data"
MADE_BY_USERS = (api.Machine, api.Rig, api.Row, api.Subject)
KEYED_BY_NAME = (
    ".TaskGroups",
    "TaskStates",
    "Details",
    "faults",
    "hazards",
    "events",
    "guards",
    "actions",
)


def assert_listed(name, lines):
    listed, found = set((DATA / "public" / name).read_text().splitlines()), set(lines)
    assert sorted(listed - found) == [], "these are public, and must not go"
    assert not found - listed, "\n".join([f"add to {name}:", *sorted(found - listed)])


def parameters(name, function):
    """One a line, so that a new optional parameter changes no line."""
    yield f"{name}()"
    given = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    for position, one in enumerate(given, 1):
        place = "keyword" if one.kind in (one.KEYWORD_ONLY, one.VAR_KEYWORD) else position
        yield f"{name}() {place}: {one.replace(annotation=one.empty)}"


def is_ours(function):
    return ".api." in function.__module__ or function.__module__ == api.Subject.__module__


def python_names():
    for name in api.__all__:
        thing = getattr(api, name)
        if thing in MADE_BY_USERS or inspect.isfunction(thing):
            yield from parameters(name, thing)
        else:
            yield name
        if dataclasses.is_dataclass(thing):
            yield from (f"{name}.{field.name}" for field in dataclasses.fields(thing))
        if thing is api.Subject or is_typeddict(thing):
            yield from (f"{name}.{key}" for key in thing.__annotations__)
        for member, value in inspect.getmembers(thing):
            if isinstance(value, property):
                yield f"{name}.{member}"
            # A Simulator's rules follow the faults, and the rest of its base class is Hypothesis's.
            elif inspect.isfunction(value) and member[0] != "_" and is_ours(value):
                yield from parameters(f"{name}.{member}", value)


def flags(parser):
    yield parser.prog
    words = [one for one in parser._actions if not one.option_strings]
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from flags(command)
        elif action.dest != "help":
            for name in action.option_strings or [f"word {words.index(action) + 1}"]:
                value = " VALUE" if action.option_strings and action.nargs != 0 else ""
                yield f"{parser.prog} {name}{value}"
                yield from (f"{parser.prog} {name} {choice}" for choice in action.choices or ())


def keys(value, path):
    if isinstance(value, list):
        for item in value:
            yield from keys(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            inner = f"{path}.{'*' if path.endswith(KEYED_BY_NAME) else key}"
            if not (path.endswith("steps[]") and key in Step._fields):  # as in a scenario file
                yield inner
            if key != "Job":  # That shape is Nomad's, and tests/jobs holds it against Nomad.
                yield from keys(item, inner)


def test_the_python_api():
    assert_listed("python.txt", python_names())


def test_the_commands_and_their_flags():
    assert_listed("flags.txt", (x for name in main.COMMANDS for x in flags(main._parser(name))))


def test_the_names_that_scripts_compare():
    names = {
        "invariant": Invariant,
        "verdict": ReplayVerdict,
        "signature": [one.slug for one in Signature],
        "explanation state": Condition,
        "explanation kind": Trouble,
        "defect": DEFECTS,
        "fault": FAULT_NAMES,
        "feature": Feature,
        "exit": [f"{value} {name}" for name, value in vars(exits).items() if name.isupper()],
    }
    assert_listed("names.txt", (f"{kind} {name}" for kind in names for name in names[kind]))


def test_the_json_of_the_commands_that_need_no_agent(tmp_path, monkeypatch, capsys):
    """`watch` writes what `replay` has under `findings`. `verify` is in test_wheel.py."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").touch()
    twin = (DATA / "causes/oom-loop.txt").read_text().replace("7cbf6732", "8cbf6732")
    (tmp_path / "twin.txt").write_text(twin)
    scenario = ROOT / "properties/scenarios/pid-reuse.json"
    found = []
    for command, *rest in (
        ["replay", "--json", DATA / "recordings/gc-max-allocs", "empty"],
        ["replay", "--json", DATA / "causes/oom-loop.txt", "twin.txt"],
        ["replay", "--json", DATA / "recordings/missing-binary"],
        ["check", "--json", "--scope=small", "--defect=gc-kills-dead", "--max-states=1500"],
        ["simulate", "--json", "--defect=pid-reuse", "--scenario", scenario],
        ["simulate", "--json", "--seed=1", "--examples=1"],
        ["reproduce", "--json", DATA / "recordings/executor-killed-no-restart-1-11"],
        ["check", "--json", "--endings", scenario],
        ["spec", "--format=json"],
        ["spec", "--format=json", "backoff"],
        ["job validate", "--json", ROOT / "examples/hello.nomad.hcl"],
    ):
        main.main([*command.split(), *map(str, rest)])
        found += keys(json.loads(capsys.readouterr().out), f"{command} ")
    assert_listed("json.txt", found)


def test_the_json_of_a_subjects_failure(tmp_path, monkeypatch, capsys):
    need_namespaces()
    monkeypatch.chdir(tmp_path)
    scenario = ROOT / "properties/scenarios/pid-reuse.json"
    steps = [{"do": "place", "alloc": "a"}, {"do": "crash_agent"}]
    (tmp_path / "steps").write_text(json.dumps(json.loads(scenario.read_text()) | {"steps": steps}))
    main.main(["simulate", "--json", "--subject=support.toy_subjects:Toy", "--scenario=steps"])
    assert_listed("subject-json.txt", keys(json.loads(capsys.readouterr().out), "simulate "))


def test_the_pytest_plugin(request):
    options = [f"option {name}" for name in vars(request.config.option) if "allocward" in name]
    call = parameters(pytest_plugin.FIXTURE, RigFixture.__call__)
    assert_listed("pytest.txt", [*options, *call])


@pytest.mark.isolated
def test_the_json_of_the_agents_commands(tmp_path):
    group = {"Networks": [{"DynamicPorts": [{"Label": "http"}]}]}
    spec = job("once", task("exit 3"), kind="batch", group=group, ParameterizedJob={})
    with contextlib.closing(Node(tmp_path)) as node:

        def printed(command, *rest):
            return [*keys(json.loads(node.cli(*command.split(), "--json", *rest)), f"{command} ")]

        found = printed("job run", node.start().file(spec)) + printed("job dispatch", "once")
        node.wait_for("failed")
        found += printed("status") + printed("job stop", "once")
        check = {"Type": "tcp", "Interval": 10**9, "Timeout": 10**9}
        group["Services"] = [{"Name": "web", "PortLabel": "http", "Checks": [check]}]
        node.submit(job("web", task("exec sleep 3600"), group=group, Update={}))
        node.wait_for("running")
        found += printed("status", "web")
    assert_listed("agent-json.txt", found)
