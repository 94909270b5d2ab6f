"""Run a parsed template."""

import itertools
from collections import ChainMap
from collections.abc import Iterable, Mapping
from typing import Any

from lark import Token

from ..go_text import MAX_TEXT_LENGTH
from .calls import checked_arguments, checked_result
from .go_functions import GO_FUNCTIONS
from .limits import MAX_TEMPLATE_DEPTH, TemplateBudget, TemplateFault
from .printing import shown
from .syntax import LITERALS, ParsedTemplate, Syntax, declared, first_token
from .values import Callee, Struct, TypedMap, is_whole, sorted_keys, type_name

BUILT_IN = {"and", "or", *GO_FUNCTIONS}

_Variables = ChainMap[str, Any]  # The dot is among them, as ".".


class Interpreter:
    def __init__(
        self,
        parsed: ParsedTemplate,
        functions: Mapping[str, Callee],
        budget: TemplateBudget,
        error_on_missing_key: bool,
    ) -> None:
        self._bodies, self._functions = parsed.bodies, {**GO_FUNCTIONS, **functions}
        self._budget, self._error_on_missing_key = budget, error_on_missing_key
        self._output: list[str] = []
        self._length = self._depth = 0
        self._line: int | None = 1

    def run(self, name: str = "", dot: object = None) -> str:
        """Raises TemplateFault. A function may call this in the middle of a run."""
        outer = self._output, self._length
        self._output = []
        try:
            self._enter(name, dot)
            return "".join(self._output)
        except TemplateFault:
            raise
        except ValueError as error:
            raise TemplateFault(self._line, str(error)) from None
        except RecursionError:
            cause = "the template or a value is nested too deeply"
            raise TemplateFault(self._line, cause) from None
        finally:
            self._output, self._length = outer

    def _enter(self, name: str, dot: object) -> None:
        if name not in self._bodies:
            raise ValueError(f'the template "{name}" is not defined')
        if self._depth > MAX_TEMPLATE_DEPTH:
            raise ValueError(f"templates call each other past a depth of {MAX_TEMPLATE_DEPTH}")
        self._depth += 1
        self._body(self._bodies[name], ChainMap({"$": dot, ".": dot}))
        self._depth -= 1

    def _body(self, body: Syntax | None, variables: _Variables) -> str | None:
        """Gives "break" or "continue" if one of them ended it."""
        self._budget.check_time()
        for part in body.children if body else ():
            jump = None
            if isinstance(part, Token):
                self._line = part.line
                self._write(part.value)
            elif part.data == "action":
                self._action(part.children[0], variables)
            elif part.data == "choice":
                jump = self._choice(part, variables.new_child())
            elif part.data == "loop":
                jump = self._loop(part, variables.new_child())
            elif part.data == "jump":
                jump = str(part.children[0])
            elif part.data in ("template", "block"):
                _, name, pipeline = part.children[:3]
                dot = self._pipeline(pipeline, variables) if pipeline else None
                self._line = first_token(part).line
                self._enter(first_token(name).value, dot)
            if jump:
                return jump
        return None

    def _action(self, pipeline: Syntax, variables: _Variables) -> None:
        value = self._pipeline(pipeline, variables)
        if declared(pipeline):
            return
        if getattr(pipeline.children[-1].children[0], "type", "") == "NIL":
            raise ValueError("nil cannot stand alone")
        self._write(shown(value))

    def _write(self, text: str) -> None:
        self._length += len(text)
        if self._length > MAX_TEXT_LENGTH:
            raise ValueError(f"the output passed its limit of {MAX_TEXT_LENGTH} characters")
        if text:
            self._output.append(text)

    def _choice(self, choice: Syntax, variables: _Variables) -> str | None:
        *branches, otherwise = choice.children
        for branch in branches:
            keyword, pipeline, body = branch.children
            if value := self._pipeline(pipeline, variables):
                return self._body(
                    body, variables.new_child({".": value} if keyword == "with" else {})
                )
        return self._body(otherwise, variables)

    def _loop(self, loop: Syntax, variables: _Variables) -> str | None:
        _, pipeline, body, otherwise = loop.children
        names, is_empty = declared(pipeline), True
        for key, member in _rounds(self._pipeline(pipeline, variables), len(names)):
            is_empty = False
            self._budget.count_round()
            for name, value in zip(names, (key, member) if names[1:] else (member,), strict=False):
                _scope_of(name, variables)[name] = value
            if self._body(body, variables.new_child({".": member})) == "break":
                break
        # As in Go, `break` after `else` ends this loop, and `continue` is for the one around it.
        return "continue" if is_empty and self._body(otherwise, variables) == "continue" else None

    def _pipeline(self, pipeline: Syntax, variables: _Variables) -> Any:
        declaration, *commands = pipeline.children
        piped: list[Any] = []
        for command in commands:
            head, *operands = command.children
            piped = [self._value(head, variables, operands, piped)]
        for name in declared(pipeline):
            is_new = declaration.children[-1] == ":="
            (variables if is_new else _scope_of(name, variables))[name] = piped[0]
        return piped[0]

    def _value(
        self, node: Any, variables: _Variables, operands: list[Any], piped: list[Any]
    ) -> Any:
        """If the node is a function or a method, it takes the operands and then what is piped."""
        is_token = isinstance(node, Token)
        kind = node.type if is_token else node.data
        if is_token:
            self._line = node.line
        if kind == "NAME" and node in ("and", "or"):
            return self._first_deciding(node, variables, operands, piped)
        if kind == "NAME":
            return self._call(node, self._functions[node], variables, operands, piped)
        if kind == "FIELD":
            return self._member(variables["."], node, variables, operands, piped)
        if kind == "chain":
            start, *between, last = node.children
            value = self._value(start, variables, [], [])
            for name in between:
                value = self._member(value, name, variables, [], [])
            return self._member(value, last, variables, operands, piped)
        if operands or piped:
            what = node[:40] if is_token else "a value in parentheses"
            raise ValueError(f"{what} is not a function, and takes no arguments")
        if kind in LITERALS:
            return node.value
        return _scope_of(node, variables)[node] if is_token else self._pipeline(node, variables)

    def _first_deciding(
        self, name: Token, variables: _Variables, operands: list[Any], piped: list[Any]
    ) -> Any:
        if not operands and not piped:
            raise ValueError(f"{name}: it takes at least 1 argument, not 0")
        for value in itertools.chain((self._value(o, variables, [], []) for o in operands), piped):
            if bool(value) == (name == "or"):
                break
        return value

    def _member(
        self, owner: Any, field: Token, variables: _Variables, operands: list[Any], piped: list[Any]
    ) -> Any:
        name, self._line = field[1:], field.line
        if isinstance(owner, Struct | TypedMap) and name in owner.methods:
            return self._call(name, owner.methods[name], variables, operands, piped)
        is_bare = owner is None or not (isinstance(owner, Struct | dict) or operands or piped)
        if is_bare and not self._error_on_missing_key:
            return None
        members = owner.fields if isinstance(owner, Struct) else owner
        if not isinstance(members, dict) or (isinstance(owner, Struct) and name not in members):
            raise ValueError(f"{type_name(owner)} has no field {name}")
        if operands or piped:
            raise ValueError(f"{field} is not a method, and takes no arguments")
        if name not in members and self._error_on_missing_key:
            raise ValueError(f'the map has no key "{name}"')
        return members.get(name, owner.zero if isinstance(owner, TypedMap) else None)

    def _call(
        self,
        name: str,
        callee: Callee,
        variables: _Variables,
        operands: list[Any],
        piped: list[Any],
    ) -> Any:
        line = self._line
        arguments = [self._value(operand, variables, [], []) for operand in operands] + piped
        self._line = line
        self._budget.check_time()
        failed = ""
        try:
            arguments = checked_arguments(callee, arguments)
            failed = name
            return checked_result(name, arguments, callee[0](*arguments), self._budget)
        except TemplateFault:
            raise
        except (ValueError, OverflowError) as error:
            raise TemplateFault(line, f"{name}: {error}", failed) from None


def _scope_of(name: str, variables: _Variables) -> Any:
    for scope in variables.maps:
        if name in scope:
            return scope
    raise ValueError(f"the variable {name} is not defined")


def _rounds(value: Any, variable_count: int) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, dict):
        return [(key, value[key]) for key in sorted_keys(value)]
    if isinstance(value, list) or value is None:
        return enumerate(value or ())
    if is_whole(value) and variable_count < 2:
        return enumerate(range(value))
    raise ValueError(f'"range" cannot go through {type_name(value)}')
