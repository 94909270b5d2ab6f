"""The flags that the supervisor's commands share. Quick to import."""

import argparse
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..formats.errors import InputError
from ..formats.phrases import printable
from .arguments import pair

if TYPE_CHECKING:
    from pathlib import Path

    from ..impl.supervisor import Settings

Parser = argparse.ArgumentParser
Subcommand = tuple[str, Callable[[Parser], None], Callable[[argparse.Namespace], int]]


def add_data_dir(parser: Parser) -> None:
    parser.add_argument(
        "-data-dir",
        "--data-dir",
        metavar="DIR",
        help="where the agent keeps its state (default: $ALLOCWARD_DATA_DIR; else, for root, "
        "/var/lib/allocward, and for others ~/.local/state/allocward)",
    )


def data_dir(args: argparse.Namespace) -> str:
    if args.data_dir == "":
        raise InputError("--data-dir is empty")
    chosen: str = args.data_dir or os.environ.get("ALLOCWARD_DATA_DIR") or _default_data_dir()
    return os.path.abspath(os.path.expanduser(chosen))


def _default_data_dir() -> str:
    if os.geteuid() == 0:
        return "/var/lib/allocward"
    return os.path.join(os.environ.get("XDG_STATE_HOME") or "~/.local/state", "allocward")


def add_namespace(
    parser: Parser, meaning: str = "where to look (default: $NOMAD_NAMESPACE, else *, which is all)"
) -> None:
    parser.add_argument("-namespace", "--namespace", metavar="NAME", help=meaning)


def namespace(args: argparse.Namespace) -> str | None:
    """As in Nomad, an empty flag or variable names none."""
    return args.namespace or os.environ.get("NOMAD_NAMESPACE") or None


def scope(args: argparse.Namespace) -> dict[str, str]:
    """The argument that keeps a request to one namespace, if one is chosen."""
    chosen = namespace(args)
    return {} if chosen is None or chosen == "*" else {"namespace": chosen}


def in_namespace(name: str) -> str:
    """Words to follow a job's name."""
    return "" if name == "default" else f' in namespace "{printable(name)}"'


def add_subcommands(parser: Parser, subcommands: dict[str, Subcommand]) -> None:
    """Each is a summary, a `configure` and a `run`. The chosen `run` becomes `args.subcommand`."""
    choices = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, (summary, configure, run) in subcommands.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        chosen = choices.add_parser(name, help=summary, description=description)
        configure(chosen)
        chosen.set_defaults(subcommand=run)


def add_optional_word(parser: Parser, name: str, metavar: str, meaning: str) -> None:
    """With nargs="?", argparse would not find the word if a flag came just before it."""
    parser.add_argument(name, metavar=f"[{metavar}]", help=meaning).required = False


def add_node_arguments(parser: Parser) -> Callable[..., object]:
    """Returns what adds one more to the node's group."""
    add_data_dir(parser)
    parser.add_argument(
        "--no-memory-limits", action="store_true", help="do not enforce the memory that jobs state"
    )
    node = parser.add_argument_group("this node, as constraints and tasks see it")
    node.add_argument("--name", help="(default: the host name)")
    node.add_argument("--datacenter", default="dc1", metavar="NAME", help="(default: dc1)")
    node.add_argument("--node-class", default="", metavar="NAME", help="(default: none)")
    add_meta(node.add_argument, "gives ${meta.KEY}; may be repeated")
    return node.add_argument


def add_offer_arguments(parser: Parser) -> None:
    group = parser.add_argument_group("what jobs may use of this machine")
    group.add_argument(
        "-config",
        "--config",
        action="append",
        type=_path,
        metavar="PATH",
        help="read a Nomad client's configuration, a file or a directory; may be repeated, "
        "and flags win over it",
    )
    for flag, metavar, meaning in (
        ("--host-volume", "NAME=PATH", "a host volume, read-only if PATH ends in :ro"),
        ("--host-network", "NAME=CIDR", "a host network, by a range or the name of an interface"),
    ):
        group.add_argument(
            flag,
            action="append",
            default=[],
            type=pair,
            metavar=metavar,
            help=f"{meaning}; may be repeated",
        )
    for flag, meaning in (
        ("--allow-privileged", "privileged containers"),
        ("--allow-devices", "the host's devices in containers"),
        ("--allow-host-paths", "any path of the host, and Docker's volumes, in containers"),
    ):
        group.add_argument(flag, action="store_true", help=meaning)
    group.add_argument(
        "--allow-caps",
        action="append",
        default=[],
        metavar="NAME,...",
        help="further capabilities for the cap_add of docker and exec, or all",
    )


def _path(text: str) -> "Path":
    from pathlib import Path

    if not text:  # It would mean the current directory.
        raise argparse.ArgumentTypeError("is empty")
    return Path(text)


def add_meta(add_argument: Callable[..., object], meaning: str) -> None:
    add_argument(
        "-meta",
        "--meta",
        action="append",
        default=[],
        type=pair,
        metavar="KEY=VALUE",
        help=meaning,
    )


def settings(args: argparse.Namespace) -> "Settings":
    from pathlib import Path

    from ..impl.supervisor import Settings

    return Settings(
        Path(data_dir(args)),
        name=args.name,
        datacenter=args.datacenter,
        node_class=args.node_class,
        meta=dict(args.meta),
        enforce_memory=not args.no_memory_limits,
    )
