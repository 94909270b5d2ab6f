"""Types of command line arguments that several commands take."""

import argparse


def whole_number(text: str, least: int = 0) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) <= 18) or int(text) < least:
        raise argparse.ArgumentTypeError(f"expected a whole number, {least} or more")
    return int(text)


def positive(text: str) -> int:
    return whole_number(text, least=1)


def pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise argparse.ArgumentTypeError("expected a name, = and a value")
    try:
        text.encode()
    except UnicodeError:
        raise argparse.ArgumentTypeError("is not UTF-8") from None
    return name, value
