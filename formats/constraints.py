"""Whether a node meets a job's constraints, by the rules of Nomad's scheduler."""

import operator
import re
from collections.abc import Callable
from typing import Any

from .assignment import NodeInfo
from .job import Group, Job
from .job_parts import Constraint

_Version = tuple[tuple[int, ...], str]  # the numbers, and the pre-release tag

_ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_VERSION = re.compile(r"v?(\d{1,18}(?:\.\d{1,18})*)(?:-?([\w~.-]+))?(?:\+[\w~.-]+)?", re.ASCII)
_VERSION_RULE = re.compile(r"\s*(~>|[<>!]=|[<>=]|)\s*(\S+)\s*")
_DISTINCT = ("distinct_hosts", "distinct_property")
_PRESENCE = ("is_set", "is_not_set")


def misfit(job: Job, group: Group, node: NodeInfo) -> str | None:
    """Name the first constraint that keeps the group off the node."""
    for constraint in _all_of(job, group):
        left = _resolve(constraint.attribute, node)
        if not _holds(constraint.operator, left, _resolve(constraint.value, node)):
            rule = f"{constraint.attribute} {constraint.operator} {constraint.value}".strip()
            has = "does not have it" if left is None else f'has "{left}"'
            return f'constraint "{rule}" is not met: this node {has}'
    return None


def distinct_limit(job: Job, group: Group) -> int | None:
    """How many of the group's allocations one node may hold, if a constraint limits that."""
    limits = [
        int(constraint.value or 1) if constraint.operator == "distinct_property" else 1
        for constraint in _all_of(job, group)
        if constraint.operator in _DISTINCT and constraint.value.lower() != "false"
    ]
    return min(limits, default=None)


def constraint_fault(constraint: Constraint) -> str | None:
    """Why the constraint is malformed, if it is."""
    name, value = constraint.operator, constraint.value
    if name not in OPERATORS:
        return f'has an unknown operator "{name}"'
    if not constraint.attribute and name != "distinct_hosts":
        return "needs an attribute"
    if name == "distinct_property" and value and not (value.isdecimal() and int(value)):
        return "needs a positive whole number as its value"
    if name in _PRESENCE and value:
        return f'takes no value with "{name}"'
    if not value and name not in (*_DISTINCT, *_PRESENCE):
        return "needs a value"
    if name in ("version", "semver") and not _version_rules(value):
        return f'has "{value}", which is not a version constraint such as ">= 1.2"'
    if name == "regexp":
        try:
            _matches("", value)
        except ValueError as error:
            return f"has a bad regular expression: {error}"
    return None


def _all_of(job: Job, group: Group) -> list[Constraint]:
    of_tasks = (constraint for task in group.tasks for constraint in task.constraints)
    return [*job.constraints, *group.constraints, *of_tasks]


def _resolve(target: str, node: NodeInfo) -> str | None:
    return node.variable(target[2:].removesuffix("}")) if target.startswith("${") else target


def _holds(name: str, left: str | None, right: str | None) -> bool:
    if name == "distinct_hosts":
        return True
    if name in ("is_set", "is_not_set", "distinct_property"):
        return (left is None) == (name == "is_not_set")
    if name in ("!=", "not"):
        return (left or "") != (right or "")
    if left is None or right is None:
        return False
    if name in _ORDERS:
        return _ORDERS[name](*_comparable(left, right))
    try:
        return name in _TESTS and _TESTS[name](left, right)
    except ValueError:
        return False


def _comparable(left: str, right: str) -> tuple[Any, Any]:
    for number in (int, float):
        try:
            return number(left), number(right)
        except ValueError:
            continue
    return left, right


def _matches(text: str, pattern: str) -> bool:
    from .go_regexp import search

    return search(pattern, text)


def _members(text: str) -> set[str]:
    return {member.strip() for member in text.split(",")}


def _version(text: str) -> _Version | None:
    match = _VERSION.fullmatch(text)
    return (tuple(map(int, match[1].split("."))), match[2] or "") if match else None


def _version_rules(text: str) -> list[tuple[str, _Version]]:
    """Empty if any rule is malformed."""
    rules = []
    for rule in text.split(","):
        match = _VERSION_RULE.fullmatch(rule)
        version = _version(match[2]) if match else None
        if not match or not version:
            return []
        rules.append((match[1] or "=", version))
    return rules


def _rank(version: _Version) -> tuple[Any, ...]:
    numbers, tag = version
    words = tuple((0, int(word)) if word.isdecimal() else (1, word) for word in tag.split("."))
    return (numbers + (0,) * 8)[:8], not tag, words


def _meets(text: str, rules: str, *, semver: bool) -> bool:
    version, parsed = _version(text), _version_rules(rules)
    if not version or not parsed:
        return False
    return all(_meets_rule(version, sign, wanted, semver) for sign, wanted in parsed)


def _meets_rule(version: _Version, sign: str, wanted: _Version, semver: bool) -> bool:
    have, want = _rank(version), _rank(wanted)
    if sign in ("=", "!="):
        return (have == want) == (sign == "=")
    # Under `version`, a pre-release meets only a rule about a pre-release of the same numbers.
    if version[1] and not semver and not (wanted[1] and have[0] == want[0]):
        return False
    if sign == "~>":
        fixed = len(wanted[0]) - 1
        return have >= want and have[0][:fixed] == want[0][:fixed]
    return _ORDERS[sign](have, want)


_TESTS: dict[str, Callable[[str, str], bool]] = {
    "=": operator.eq,
    "==": operator.eq,
    "is": operator.eq,
    "regexp": _matches,
    "set_contains": lambda left, right: _members(left) >= _members(right),
    "set_contains_all": lambda left, right: _members(left) >= _members(right),
    "set_contains_any": lambda left, right: bool(_members(left) & _members(right)),
    "version": lambda left, right: _meets(left, right, semver=False),
    "semver": lambda left, right: _meets(left, right, semver=True),
}
OPERATORS = (*_TESTS, *_ORDERS, "!=", "not", *_PRESENCE, *_DISTINCT)
