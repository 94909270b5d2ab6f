"""The job language's functions that take text apart or decode it."""

import csv
import io
import ipaddress
import string
from typing import Any

from .. import go_json, go_text
from .values import List, to_number

_DIGITS = string.digits + string.ascii_lowercase + string.ascii_uppercase


def characters(text: str) -> list[str]:
    """As a reader counts them: a letter with its accents, or a flag, is one."""
    if text.isascii() and "\r\n" not in text:
        return list(text)
    import regex

    return regex.findall(r"\X", text)


def substring(text: str, offset: int, length: int) -> str:
    rest = characters(text)[offset:]
    # Nomad takes a length of 0 as "all the rest" if the offset counts from the end.
    return "".join(rest if length < 0 or (length == 0 and offset < 0) else rest[:length])


def parse_whole(text: str, base: int) -> Any:
    if base <= 36:
        return to_number(int(text, base))
    digits, number = text[1:] if text.startswith(("+", "-")) else text, 0
    if base > len(_DIGITS) or not digits or set(digits) - set(_DIGITS[:base]):
        raise ValueError(f'"{text[:40]}" is not a number in base {base}')
    for digit in digits:
        number = int(to_number(number * base + _DIGITS.index(digit)))
    return -number if text.startswith("-") else number


def indent(spaces: int, text: str) -> str:
    go_text.check_length(spaces)
    return go_text.replace(text, "\n", "\n" + " " * spaces)


def regex_replace(text: str, pattern: str, replacement: str) -> str:
    from ..go_regexp import replace

    return replace(pattern, replacement, text)


def decoded(raw: bytes) -> str:
    try:
        return raw.decode()
    except UnicodeDecodeError:
        raise ValueError("the content is not UTF-8 text") from None


def from_json(text: str) -> Any:
    return go_json.decode(text.removeprefix("\ufeff"), to_number)


def from_csv(text: str) -> List:
    lines = io.StringIO(text.removeprefix("\ufeff").replace("\r\n", "\n"))
    try:
        header, *rows = filter(None, csv.reader(lines))
        return List(dict(zip(header, row, strict=True)) for row in rows)
    except (csv.Error, ValueError):
        raise ValueError("expected a header and rows with as many fields") from None


def from_yaml(text: str) -> Any:
    from .yaml_values import decode

    return decode(text)


def to_yaml(value: Any) -> str:
    from .yaml_values import encode

    return encode(value)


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
