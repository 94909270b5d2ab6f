"""Run a task's template, or say what is wrong with it."""

from collections.abc import Callable, Sequence

from ..job_parts import Template
from .interpreter import BUILT_IN, Interpreter
from .limits import TemplateBudget, TemplateFault
from .nomad_functions import NOMAD_FUNCTIONS, Lookup, environment_functions
from .scratch import new_scratch
from .sockaddr import InterfaceAddress, sockaddr
from .sprig import SPRIG_FUNCTIONS
from .syntax import ParsedTemplate, parse
from .values import Callee

_MAX_REFUSALS = 10
_NEEDS = {
    "Consul": "key keyExists keyOrDefault ls safeLs tree safeTree service services node nodes "
    "datacenters connect caLeaf caRoots",
    "Vault": "secret secrets pkiCert",
}

Addresses = Callable[[], Sequence[InterfaceAddress]]


def render(template: Template, text: str, lookup: Lookup, addresses: Addresses = tuple) -> str:
    """`lookup` gives the task's variables, and `addresses` the node's. Raises ValueError."""
    rendering = _Rendering(template, lookup, addresses)
    if faults := rendering.load(text):
        raise ValueError("; ".join(faults))
    return rendering.run()


def template_faults(template: Template) -> list[str]:
    """What is wrong with its `data`, as far as can be told without running it."""
    return _Rendering(template, lambda name: None, tuple).load(template.data)


class _Rendering:
    def __init__(self, template: Template, lookup: Lookup, addresses: Addresses) -> None:
        self._template, self._parsed = template, ParsedTemplate()
        self._budget, scratch = TemplateBudget(), new_scratch()
        self._functions: dict[str, Callee] = {
            **NOMAD_FUNCTIONS,
            **SPRIG_FUNCTIONS,
            **environment_functions(lookup),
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

    def run(self) -> str:
        is_strict = self._template.error_on_missing_key
        self._interpreter = Interpreter(self._parsed, self._functions, self._budget, is_strict)
        return self._interpreter.run()

    def _execute(self, name: str, dot: object = None, *others: object) -> str:
        if others:
            raise ValueError(f"it takes 1 or 2 arguments, not {2 + len(others)}")
        return self._interpreter.run(name, dot)


def _refusal(name: str) -> str:
    needs = (f" (it needs {what})" for what, names in _NEEDS.items() if name in names.split())
    return f'not supported: template function "{name}"{next(needs, "")}'
