"""Run a Go template, or say what is wrong with it."""

import re
from collections.abc import Callable

import gotpl
from gotpl.runtime.values import INVALID, UNTYPED_NIL

from . import go_text
from .go_functions import MAX_ITERATIONS, Lookup, functions_for
from .job_parts import Template

_BUDGET = gotpl.ExecutionBudget(
    max_output_chars=go_text.MAX_TEXT_LENGTH,
    max_iterations=MAX_ITERATIONS,
    max_template_depth=48,
    max_function_calls=10 * MAX_ITERATIONS,
)
_UNDEFINED = re.compile(r"function '(\w+)' not defined")
_MAX_REFUSALS = 10
_NEEDS = {
    "Consul": "key keyExists keyOrDefault ls safeLs tree safeTree service services node nodes "
    "datacenters connect caLeaf caRoots",
    "Vault": "secret secrets pkiCert",
}


def render(template: Template, text: str, lookup: Lookup) -> str:
    """Raises ValueError."""
    compiled, faults = _compile(template, text, lookup)
    if compiled is None or faults:
        raise ValueError("; ".join(faults))
    try:
        return compiled.render()
    except (gotpl.TemplateError, RecursionError) as error:
        raise ValueError(str(error)) from None


def template_faults(template: Template) -> list[str]:
    """What is wrong with its `data`, as far as can be told without running it."""
    return _compile(template, template.data, lambda name: None)[1]


def _compile(
    template: Template, text: str, lookup: Lookup
) -> tuple[gotpl.Template | None, list[str]]:
    functions = functions_for(lookup)
    for name in ("toJSON", "toJSONPretty"):
        functions[name] = _taking_nil(functions[name])
    faults: list[str] = []
    while len(faults) < _MAX_REFUSALS:
        try:
            return gotpl.Template(
                text,
                delimiters=(template.left_delimiter, template.right_delimiter),
                functions=functions,
                missing_key="error" if template.error_on_missing_key else "default",
                budget=_BUDGET,
            ), faults
        except RecursionError:
            return None, [*faults, "the template is nested too deeply"]
        except gotpl.TemplateError as error:
            undefined = _UNDEFINED.search(str(error))
            if not undefined:
                return None, [*faults, f"bad template: {error}"]
            faults.append(_refusal(undefined[1]))
            functions[undefined[1]] = lambda *_: None  # only to find the next one
    return None, faults


def _taking_nil(function: Callable[..., object]) -> Callable[..., object]:
    """The library has values of its own for `nil` and for a key that is missing."""
    return lambda value: function(None if value in (INVALID, UNTYPED_NIL) else value)


def _refusal(name: str) -> str:
    needs = (f" (it needs {what})" for what, names in _NEEDS.items() if name in names.split())
    return f'not supported: template function "{name}"{next(needs, "")}'
