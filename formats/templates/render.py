"""Run a task's template, or say what is wrong with it."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..job_parts import Template
from .data_functions import DataReader
from .interpreter import BUILT_IN, Interpreter
from .limits import TemplateBudget, TemplateFault
from .nomad_functions import NOMAD_FUNCTIONS, Lookup, environment_functions
from .queries import DataQuery, NomadData
from .scratch import new_scratch
from .sockaddr import InterfaceAddress, sockaddr
from .sprig import SPRIG_FUNCTIONS
from .syntax import ParsedTemplate, parse
from .values import Callee

_MAX_REFUSALS = 10
_NEEDS = {
    "Consul": "key keyExists keyOrDefault ls safeLs tree safeTree service services node nodes "
    "datacenters connect caLeaf caRoots byKey byMeta byTag explode partitions peerings "
    "exportedServices",
    "Vault": "secret secrets pkiCert",
}

Addresses = Callable[[], Sequence[InterfaceAddress]]


class RenderResult(NamedTuple):
    text: str | None  # None while any data is missing.
    asked: tuple[DataQuery, ...]  # The text can change when the answer to one of these does.
    missing: tuple[DataQuery, ...]  # Those that have no answer yet, or none that will do.


def render(
    template: Template,
    text: str,
    lookup: Lookup,
    addresses: Addresses = tuple,
    data: NomadData | None = None,
) -> RenderResult:
    """`lookup` gives the task's variables, and `addresses` the node's.

    With more answers it may ask more, so render again until nothing is missing.
    Raises ValueError, whose message holds no value of a Nomad variable.
    """
    rendering = _Rendering(template, lookup, addresses, data)
    if faults := rendering.load(text):
        raise ValueError("; ".join(faults))
    return rendering.run()


def template_faults(template: Template) -> list[str]:
    """What is wrong with its `data`, as far as can be told without running it."""
    return _Rendering(template, lambda name: None, tuple, None).load(template.data)


def render_value(text: str, value: object) -> str:
    """With only Go's own functions, as a command's `-template` is run. Raises ValueError."""
    parsed = parse(text, "{{", "}}")
    if unknown := [name for name in parsed.functions if name not in BUILT_IN]:
        raise ValueError(_refusal(unknown[0]))
    return Interpreter(parsed, {}, TemplateBudget(), False).run("", value)


def reads_data(template: Template) -> bool:
    """Whether its `data` calls a function that reads services or variables."""
    rendering = _Rendering(template, lambda name: None, tuple, None)
    return not rendering.load(template.data) and rendering.reads_data()


class _Rendering:
    def __init__(
        self, template: Template, lookup: Lookup, addresses: Addresses, data: NomadData | None
    ) -> None:
        self._template, self._parsed = template, ParsedTemplate()
        self._reader = DataReader(data)
        self._budget, scratch = TemplateBudget(), new_scratch()
        self._functions: dict[str, Callee] = {
            **NOMAD_FUNCTIONS,
            **SPRIG_FUNCTIONS,
            **environment_functions(lookup),
            **self._reader.functions(),
            "executeTemplate": (self._execute, str, object, ...),
            "scratch": (lambda: scratch,),
            "sockaddr": (lambda *words: sockaddr(words, addresses(), self._budget), str, ...),
        }

    def load(self, text: str) -> list[str]:
        """Gives the faults."""
        try:
            self._parsed = parse(
                text, self._template.left_delimiter, self._template.right_delimiter
            )
        except TemplateFault as fault:
            return [f"bad template: {fault}"]
        known = {*BUILT_IN, *self._functions}
        unknown = [name for name in self._parsed.functions if name not in known]
        return [_refusal(name) for name in unknown[:_MAX_REFUSALS]]

    def reads_data(self) -> bool:
        return any(name in self._parsed.functions for name in self._reader.functions())

    def run(self) -> RenderResult:
        is_strict = self._template.error_on_missing_key
        self._interpreter = Interpreter(self._parsed, self._functions, self._budget, is_strict)
        text, reader = None, self._reader
        try:
            text = self._interpreter.run()
        except TemplateFault as fault:
            if not reader.missing:  # Otherwise it may only be for want of that data.
                raise _without(reader.secrets(), fault) from None
        missing = tuple(query for query in reader.answers if query in reader.missing)
        return RenderResult(None if missing else text, tuple(reader.answers), missing)

    def _execute(self, name: str, dot: object = None, *others: object) -> str:
        if others:
            raise ValueError(f"it takes 1 or 2 arguments, not {2 + len(others)}")
        if name not in self._parsed.bodies:
            raise ValueError(f'the template "{name}" is not defined')
        return self._interpreter.run(name, dot)


def _without(secrets: set[str], fault: TemplateFault) -> ValueError:
    """A function may quote a part of a value, or one that was changed, which no search finds."""
    if not secrets or not fault.function:
        return ValueError(str(fault))
    if fault.function != "sprig_fail":
        cause = "the cause is left out, since it may show a variable's value"
        return ValueError(f"line {fault.line}: {fault.function} failed; {cause}")
    message = fault.cause.removeprefix("sprig_fail: ")  # The author's own words.
    pattern = "|".join(map(re.escape, sorted(secrets, key=len, reverse=True)))
    return ValueError(f"line {fault.line}: sprig_fail: {re.sub(pattern, '[redacted]', message)}")


def _refusal(name: str) -> str:
    needs = (f" (it needs {what})" for what, names in _NEEDS.items() if name in names.split())
    return f'not supported: template function "{name}"{next(needs, "")}'
