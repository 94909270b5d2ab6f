"""python-hcl2's parser. Building its tables takes over a second, so they must be cached."""

import functools
import os
from pathlib import Path

import hcl2.parser
from lark import Lark


@functools.cache
def parser() -> Lark:
    """The library keeps its cache beside its own code, where a user often may not write."""
    usual = hcl2.parser.PARSER_FILE
    if usual.exists() or os.access(usual.parent, os.W_OK):
        return hcl2.parser.parser()
    grammar = str(usual.with_name("hcl2.lark"))
    return Lark.open(grammar, parser="lalr", cache=_own_cache(), propagate_positions=True)


def _own_cache() -> str | bool:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    directory = Path(home, "allocward")
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = directory.lstat()
    except OSError:
        return False
    # The cache is a pickle: whoever can write it can run code as this user.
    is_private = status.st_uid == os.geteuid() and not status.st_mode & 0o022
    return str(directory / "hcl2-tables") if is_private else False
