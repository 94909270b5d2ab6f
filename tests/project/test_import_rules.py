"""Which folder may import which."""

import ast
import sys
from collections import Counter
from graphlib import CycleError, TopologicalSorter

import pytest

from support.needs import ROOT

MAY_IMPORT = {
    "model": set(),
    "formats": {"model"},
    "impl": {"model", "formats"},
    "traces": {"model", "formats"},
    "properties": {"model", "formats", "impl", "traces"},
    "api": {"model", "formats", "impl", "traces", "properties"},
    "cli": {"model", "formats", "impl", "traces", "properties", "api"},
}
PIPELINE = ["readers", "histories", "conformance", "causes", "signatures", "reports"]
# Which parts of impl/ and cli/ may import each part of the real host, apart from itself.
USERS = {
    "impl.host": {"impl.supervisor"},
    "impl.drivers": {"impl.supervisor", "impl.host", "impl.network"},
    "impl.drivers.docker": {"impl.supervisor", "impl.network"},
    "impl.drivers.exec": {"impl.supervisor"},
    "impl.drivers.raw_exec": {"impl.supervisor", "impl.drivers.exec"},
    "impl.linux": {"impl.supervisor", "impl.drivers.raw_exec"},
    "impl.keeper": {"impl.drivers", "impl.linux", "impl.prepare.mounts", "impl.task_logs"},
}
PURE = {"collections", "dataclasses", "enum", "itertools", "transitions", "typing"}
PURE |= {"functools", "importlib"}


def imports(path, text=None):
    """The absolute name of each module, or name in a module, that the file imports."""
    package = ["allocward", *path.relative_to(ROOT).parts[:-1]]
    for node in ast.walk(ast.parse(text or path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else []
            module = node.module.split(".") if node.module else []
            yield from ([*base, *module, alias.name] for alias in node.names)


def imports_under(folder):
    found = [(path.name, name) for path in (ROOT / folder).rglob("*.py") for name in imports(path)]
    assert found
    return found


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_a_folder_imports_only_those_beneath_it(folder):
    allowed = {folder, *MAY_IMPORT[folder]}
    found = imports_under(folder)
    assert [
        (f, name) for f, name in found if name[0] == "allocward" and name[1] not in allowed
    ] == []
    assert [(f, name) for f, name in found if name[0] in MAY_IMPORT] == []


@pytest.mark.parametrize("stage", PIPELINE)
def test_a_stage_of_replay_imports_only_those_before_it(stage):
    allowed = PIPELINE[: PIPELINE.index(stage) + 1]
    found = [(f, name) for f, name in imports_under(f"traces/{stage}") if name[1:2] == ["traces"]]
    assert found
    assert [(f, name) for f, name in found if name[2] not in allowed] == []


def test_every_folder_of_traces_is_a_stage():
    assert {path.parent.name for path in ROOT.glob("traces/*/*.py")} == set(PIPELINE)


def test_the_model_has_no_io_clock_or_randomness():
    assert {name[0] for _, name in imports_under("model")} <= {"allocward", *PURE}


def test_the_keeper_needs_only_the_standard_library():
    for file, name in imports_under("impl/keeper"):
        assert name[0] in sys.stdlib_module_names or name[1:3] == ["impl", "keeper"], (file, name)


def is_within(name, part):
    return f"{'.'.join(name)}.".startswith(f"{part}.")


@pytest.mark.parametrize("part", USERS)
def test_only_the_supervisor_names_a_host_or_a_driver(part):
    users = {
        path.relative_to(ROOT).with_suffix("").parts
        for folder in ("impl", "cli")
        for path in (ROOT / folder).rglob("*.py")
        if any(is_within(name, f"allocward.{part}") for name in imports(path))
    }
    allowed = {part, *USERS[part]}
    assert users
    assert [user for user in users if not any(is_within(user, each) for each in allowed)] == []


def test_every_driver_has_a_rule_for_who_may_import_it():
    drivers = {f"impl.drivers.{path.parent.name}" for path in ROOT.glob("impl/drivers/*/*.py")}
    assert drivers and drivers <= set(USERS)


def test_monitors_and_rules_cannot_tell_which_defect_is_on():
    names = [name for _, name in imports_under("model/invariants")]
    words = {"events", "invariants", "specs", "status", "task_notes", "tuples"}
    assert {name[2] for name in names if name[0] == "allocward"} == words
    names += imports(ROOT / "properties" / "random" / "rules.py")
    assert not [name for name in names if "defects" in name or "machine" in name]


def import_circle(sources):
    """The modules of one circle, or None. Imports in functions and under TYPE_CHECKING count."""

    def module(path):
        parts = ("allocward", *path.relative_to(ROOT).with_suffix("").parts)
        return ".".join(parts).removesuffix(".__init__")

    graph = {module(path): set() for path in sources}
    for path, text in sources.items():
        for name in imports(path, text):
            whole = ".".join(name)
            graph[module(path)].add(whole if whole in graph else ".".join(name[:-1]))
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return set(error.args[1])
    return None


def test_the_source_has_no_import_circle():
    paths = [path for folder in MAY_IMPORT for path in (ROOT / folder).rglob("*.py")]
    assert import_circle({path: path.read_text() for path in paths}) is None


def test_a_circle_through_type_checking_is_found():
    sources = {
        ROOT / "model/a.py": "from . import b",
        ROOT / "model/b.py": "if TYPE_CHECKING:\n    from .a import A",
    }
    assert import_circle(sources) == {"allocward.model.a", "allocward.model.b"}


def test_a_relative_import_is_resolved():
    found = imports(ROOT / "model" / "x.py", "from ..impl.agent import Agent")
    assert list(found) == [["allocward", "impl", "agent", "Agent"]]


def test_no_two_classes_have_one_name():
    """But for the public API's views of four of the model's, which go by the same words."""
    names = Counter(
        node.name
        for folder in MAY_IMPORT
        for path in (ROOT / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ClassDef)
    )
    twice = {name: count for name, count in names.items() if count > 1}
    assert twice == dict.fromkeys(("Allocation", "Machine", "Row", "Task"), 2)
