"""Go templates, with those of Nomad's functions that need neither Consul nor Vault."""

import base64
import hashlib
import json
import math
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import gotpl

from . import go_text, patterns
from .job_parts import Template

Lookup = Callable[[str], str | None]

MAX_ITERATIONS = 100_000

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
    functions = _HELPERS | _reading(lookup)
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


def _refusal(name: str) -> str:
    needs = (f" (it needs {what})" for what, names in _NEEDS.items() if name in names.split())
    return f'not supported: template function "{name}"{next(needs, "")}'


def _reading(lookup: Lookup) -> dict[str, Callable[..., object]]:
    def must_env(name: str) -> str:
        if not (value := lookup(name)):
            raise ValueError(f"required environment variable {name} is empty")
        return value

    return {
        "env": lambda name: lookup(name) or "",
        "envOrDefault": lambda name, default: default if lookup(name) is None else lookup(name),
        "mustEnv": must_env,
    }


def _indent(spaces: int, text: str) -> str:
    go_text.check_length(spaces * (text.count("\n") + 1))
    return re.sub(r"(?m)^(?=.)", " " * spaces, text)


def _join(separator: str, words: list[str]) -> str:
    go_text.check_length(len(separator) * len(words))
    return separator.join(words)


def _loop(first: int | str, second: int | str | None = None) -> list[int]:
    numbers = range(int(first)) if second is None else range(int(first), int(second))
    if len(numbers) > MAX_ITERATIONS:
        raise ValueError(f"a loop has at most {MAX_ITERATIONS} rounds")
    return list(numbers)


def _parse_bool(text: str) -> bool:
    if text.lower() not in ("", "0", "f", "false", "1", "t", "true"):
        raise ValueError(f'"{text}" is neither true nor false')
    return text.lower() in ("1", "t", "true")


def _timestamp(layout: str = "") -> str:
    now = datetime.now(UTC)
    if layout not in ("", "unix"):
        raise ValueError('timestamp takes no layout but "unix"')
    return str(int(now.timestamp())) if layout else now.strftime("%Y-%m-%dT%H:%M:%SZ")


def _arithmetic(compute: Callable[[Any, Any], float]) -> Callable[[Any, Any], float]:
    """The piped value comes last, and is the left operand."""

    def function(right: Any, left: Any) -> float:
        if not all(isinstance(operand, int | float) for operand in (left, right)):
            raise ValueError("expected numbers; parseInt makes one of a string")
        result = compute(left, right)
        if not abs(result) < 2**63:
            raise ValueError("the result is too large")
        return int(result) if isinstance(left, int) and isinstance(right, int) else result

    return function


_HELPERS: dict[str, Callable[..., object]] = {
    "add": _arithmetic(lambda left, right: left + right),
    "subtract": _arithmetic(lambda left, right: left - right),
    "multiply": _arithmetic(lambda left, right: left * right),
    "divide": _arithmetic(lambda left, right: left / right),
    "modulo": _arithmetic(math.fmod),
    "base64Decode": lambda text: go_text.from_base64(text).decode(),
    "base64Encode": lambda text: base64.b64encode(text.encode()).decode(),
    "contains": lambda item, collection: item in collection,
    "in": lambda collection, item: item in collection,
    "indent": _indent,
    "join": _join,
    "loop": _loop,
    "md5sum": lambda text: hashlib.md5(text.encode()).hexdigest(),
    "parseBool": _parse_bool,
    "parseFloat": lambda text: float(text or 0),
    "parseInt": lambda text: int(text or 0),
    "parseJSON": lambda text: json.loads(text or "{}"),
    "regexMatch": patterns.search,
    "regexReplaceAll": patterns.replace,
    "replaceAll": lambda old, new, text: go_text.replace(text, old, new),
    "sha256Hex": lambda text: hashlib.sha256(text.encode()).hexdigest(),
    "split": lambda separator, text: go_text.split(separator, text.strip()) if text.strip() else [],
    "timestamp": _timestamp,
    "toJSON": lambda value: go_text.to_json(value),
    "toJSONPretty": lambda value: go_text.to_json(value, indent=2),
    "toLower": lambda text: text.lower(),
    "toTitle": go_text.title,
    "toUpper": lambda text: text.upper(),
    "trimPrefix": lambda prefix, text: text.removeprefix(prefix),
    "trimSpace": lambda text: text.strip(),
    "trimSuffix": lambda suffix, text: text.removesuffix(suffix),
}
