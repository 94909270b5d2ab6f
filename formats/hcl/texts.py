"""The job language's functions that format, encode or read text."""

import csv
import io
import ipaddress
import itertools
import json
import re
from pathlib import Path
from typing import Any

from .. import go_text
from ..source import MAX_FILE_BYTES
from .values import Set, from_plain, to_bool, to_number, to_plain, to_set, to_text, to_whole

MAX_FILE_SET = 10_000

_VERB = re.compile(
    r"%(?P<flags>[-+# 0]*)(?P<width>\d{0,4})(?P<precision>\.\d{0,3})?"
    r"(?:\[(?P<position>\d{1,4})\])?(?P<letter>.?)",
    re.DOTALL,
)


def format_text(pattern: str, *values: Any) -> str:
    position = highest = length = 0

    def filled(verb: re.Match[str]) -> str:
        nonlocal position, highest, length
        if verb["letter"] == "%":
            return "%"
        position = int(verb["position"] or position + 1)
        highest = max(highest, position)
        if not 1 <= position <= len(values):
            raise ValueError(f"there is no value for {verb[0]}")
        text = _formatted(verb, values[position - 1])
        length += len(text)
        go_text.check_length(length)
        return text

    result = _VERB.sub(filled, pattern)
    if highest < len(values):
        raise ValueError("there are more values than the format uses")
    return result


def _formatted(verb: re.Match[str], value: Any) -> str:
    letter, flags, width = verb["letter"], verb["flags"], int(verb["width"] or 0)
    if letter in ("s", "q"):
        text = to_text(value)[: int(verb["precision"][1:] or 0) if verb["precision"] else None]
        text = to_json(text) if letter == "q" else text
    elif letter == "v":
        plain = "#" not in flags and not isinstance(value, list | dict | None)
        text = to_text(value) if plain else to_json(value)
    elif letter == "t":
        text = to_text(to_bool(value))
    elif letter == "b":
        text = format(to_whole(value), "b")
    elif letter and letter in "doxXeEfgG":
        number = to_whole(value) if letter in "doxX" else to_number(value)
        return f"%{flags}{verb['width']}{verb['precision'] or ''}{letter}" % number
    else:
        raise ValueError(f'unknown verb "{verb[0]}"')
    return text.ljust(width) if "-" in flags else text.rjust(width, "0" if "0" in flags else " ")


def format_list(pattern: str, *values: Any) -> list[str]:
    lengths = {len(value) for value in values if isinstance(value, list)} or {1}
    if len(lengths) > 1:
        raise ValueError("its lists must be equally long")
    lines, length = [], 0
    for n in range(lengths.pop()):
        lines.append(format_text(pattern, *(v[n] if isinstance(v, list) else v for v in values)))
        length += len(lines[-1])
        go_text.check_length(length)
    return lines


def indent(spaces: int, text: str) -> str:
    go_text.check_length(spaces)
    return go_text.replace(text, "\n", "\n" + " " * spaces)


def regex_replace(text: str, pattern: str, replacement: str) -> str:
    from ..patterns import replace

    return replace(pattern, replacement, text)


def decoded(raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        raise ValueError("the content is not UTF-8 text") from None


def read_file(path: Path) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise ValueError(f"{path} is not a plain file")
        with path.open("rb") as file:
            raw = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    if len(raw) > MAX_FILE_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    return raw


def file_set(directory: Path, pattern: str) -> Set:
    pattern = pattern.lstrip("/") + ("/*" if pattern.endswith("**") else "")
    paths = list(itertools.islice(directory.glob(pattern), MAX_FILE_SET + 1))
    if len(paths) > MAX_FILE_SET:
        raise ValueError(f"more than {MAX_FILE_SET} files match")
    return to_set([str(path.relative_to(directory)) for path in paths if path.is_file()])


def to_json(value: Any) -> str:
    return go_text.to_json(to_plain(value))


def from_json(text: str) -> Any:
    return from_plain(json.loads(text.removeprefix("\ufeff")))


def from_csv(text: str) -> list[dict[str, str]]:
    try:
        header, *rows = filter(None, csv.reader(io.StringIO(text.removeprefix("\ufeff"))))
        return [dict(zip(header, row, strict=True)) for row in rows]
    except (csv.Error, ValueError):
        raise ValueError("expected a header and rows with as many fields") from None


def from_yaml(text: str) -> Any:
    import yaml

    try:
        document = yaml.compose(text, yaml.SafeLoader)
        # Aliases can stand for far more than the text holds: measure before expanding them.
        waiting, length = [document] if document else [], 0
        while waiting:
            node = waiting.pop()
            go_text.check_length(length := length + 8 + len(node.value))
            if isinstance(node, yaml.MappingNode):
                waiting += itertools.chain(*node.value)
            elif isinstance(node, yaml.SequenceNode):
                waiting += node.value
        return from_plain(yaml.safe_load(text))
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None


def to_yaml(value: Any) -> str:
    import yaml

    class Quoting(yaml.SafeDumper):
        def represent_str(self, data: str) -> yaml.ScalarNode:
            style = "|" if "\n" in data else '"'
            return self.represent_scalar("tag:yaml.org,2002:str", data, style)

    Quoting.add_representer(str, Quoting.represent_str)
    return yaml.dump(to_plain(value), Dumper=Quoting, allow_unicode=True)


def network(prefix: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    return ipaddress.ip_network(prefix, strict=False)


def cidr_host(prefix: str, number: int) -> str:
    try:
        return str(network(prefix)[number])
    except IndexError:
        raise ValueError(f"{prefix} has no host {number}") from None


def cidr_subnet(prefix: str, bits: int, number: int) -> str:
    whole = network(prefix)
    length = whole.prefixlen + bits
    if not (bits >= 0 and length <= whole.max_prefixlen and 0 <= number < 2**bits):
        raise ValueError(f"{prefix} has no subnet {number} of {bits} more bits")
    return f"{whole[number << (whole.max_prefixlen - length)]}/{length}"
