"""Mutants of the code inside guards and actions.

A mutant has its own copy of the changed function, and of each function that calls it. The modules
stay as they are, since a monitor that shared a changed function would agree with the mutant.
"""

import ast
import inspect
from collections import Counter
from functools import partial
from types import FunctionType

from allocward.model import (
    allocation_rules,
    checks,
    deployments,
    health,
    identity,
    node_rules,
    slots,
    task_actions,
    task_guards,
    task_notes,
)
from allocward.model.machine import SOUND

from .mutant import SIDE_TABLES, Mutant, table_with
from .operators import variants

_MODULES = (
    *(task_guards, task_actions, task_notes, allocation_rules, node_rules, identity),
    *(checks, health, slots, deployments),
)
_TABLES = (*SOUND.tables, *SIDE_TABLES)
_TREES = {
    getattr(module, tree.name): tree
    for module in _MODULES
    for tree in ast.parse(inspect.getsource(module)).body
    if isinstance(tree, ast.FunctionDef)
}


def code_mutants():
    mutants, seen = [], Counter()
    for function, tree in _TREES.items():
        module = function.__module__.rpartition(".")[2]
        callers = _with_callers(function)
        rows = tuple(row for table in _TABLES for row in table.rows if _uses(row, callers))
        for kind, old, new, changed in variants(tree, function.__globals__):
            name = f"{module}.{tree.name}: {kind} {ast.unparse(old)}"
            if new and not isinstance(new, ast.Pass):
                name += f" -> {ast.unparse(new)}"
            seen[name] += 1
            name += f" #{seen[name]}" * (seen[name] > 1)
            tables = partial(_tables, function, changed, callers)
            mutants.append(Mutant(name, kind, f"{module}.py", rows, tables))
    return mutants


def _with_callers(function):
    found = [function]
    for called in found:
        found += [other for other in _TREES if other not in found and called in _NAMED[other]]
    return found


def _named_in(function):
    names = {node.id for node in ast.walk(_TREES[function]) if isinstance(node, ast.Name)}
    return [function.__globals__.get(name) for name in names]


_NAMED = {function: _named_in(function) for function in _TREES}


def _uses(row, functions):
    return any(part in functions for part in (*row.when, *row.unless, *row.do))


def _tables(function, tree, callers):
    copies = _copies(function, tree, callers)

    def changed(row):
        sides = ("when", "unless", "do")
        return row.but(**{s: [copies.get(part, part) for part in getattr(row, s)] for s in sides})

    return {
        table.name: table_with(table, map(changed, table.rows))
        for table in _TABLES
        if any(_uses(row, callers) for row in table.rows)
    }


def _copies(function, tree, callers):
    """For each of `callers`, a copy whose globals name the other copies."""
    scope = dict(function.__globals__)
    exec(compile(ast.unparse(tree), f"<mutant of {tree.name}>", "exec"), scope)
    copies = {}
    for each in callers:
        source = scope[tree.name] if each is function else each
        copies[each] = FunctionType(
            source.__code__, dict(each.__globals__), None, each.__defaults__
        )
        copies[each].__kwdefaults__ = each.__kwdefaults__
    for names in (each.__globals__ for each in copies.values()):
        names.update({name: copies[value] for name, value in names.items() if value in callers})
    return copies
