"""`var`: keep the variables that templates read on a lone node."""

import argparse
import json
import re
import sys
from typing import Any, NoReturn

from ..formats.errors import InputError
from ..impl.control.client import ask
from . import exits
from .agent_options import (
    add_data_dir,
    add_namespace,
    add_optional_word,
    add_subcommands,
    data_dir,
    namespace,
)
from .arguments import whole_number
from .plain import columns, print_json, tamed, timestamp

_FORMATS = ("go-template", "hcl", "json", "none", "table")


def configure(parser: argparse.ArgumentParser) -> None:
    add_subcommands(
        parser,
        {
            "put": ("create or replace a variable", _configure_put, _put),
            "get": ("print a variable", _configure_get, _get),
            "list": ("list variables, without their items", _configure_list, _list),
            "purge": ("delete a variable", _configure_purge, _purge),
        },
    )


def run(args: argparse.Namespace) -> int:
    is_template = getattr(args, "out", None) == "go-template"
    if is_template != (getattr(args, "template", None) is not None):
        raise InputError("-out go-template and -template go together")
    return int(args.subcommand(args))


def _configure_put(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", metavar="PATH", help="or a whole specification: @FILE, or - for standard input"
    )
    parser.add_argument(
        "items",
        nargs="+",
        default=[],
        metavar="[KEY=VALUE]",
        help="a VALUE may be @FILE or -; a specification may come before them",
    ).required = False
    parser.add_argument("-force", "--force", action="store_true", help="replace one that exists")
    _add_check_index(parser)
    parser.add_argument(
        "-in",
        "--in",
        dest="language",
        choices=("hcl", "json"),
        help="of a specification (default: by the file's ending, else json)",
    )
    parser.add_argument("-verbose", "--verbose", action="store_true", help=argparse.SUPPRESS)
    _add_output(parser, _FORMATS, "none")
    refuse = parser.error

    def without_values(message: str) -> NoReturn:
        refuse(re.sub(r"(?s)(?<=^unrecognized arguments):.*", "; give the flags first", message))

    parser.error = without_values  # type: ignore[method-assign]


def _put(args: argparse.Namespace) -> int:
    from .var_input import variable_of

    given = variable_of([args.path, *args.items], args.language, namespace(args))
    check_index = given.modify_index if args.check_index is None else args.check_index
    row = ask(
        data_dir(args),
        "var_put",
        namespace=given.namespace,
        path=given.path,
        items=given.items,
        check_index=None if args.force else check_index,
    )
    if (form := _form(args, "none")) == "none":
        print(f'Created variable "{row["Path"]}" with modify index {row["ModifyIndex"]}')
    _show(row, form, args)
    return exits.HOLDS


def _configure_get(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH")
    parser.add_argument("-item", "--item", metavar="KEY", help="print only this item's value")
    _add_output(parser, _FORMATS, "table")


def _get(args: argparse.Namespace) -> int:
    row = ask(data_dir(args), "var_get", **_place(args))
    if args.item is None:
        _show(row, _form(args, "table"), args)
    elif args.item in row["Items"]:
        _write(row["Items"][args.item])
    else:
        raise InputError(f'the variable "{row["Path"]}" has no item "{args.item}"')
    return exits.HOLDS


def _configure_list(parser: argparse.ArgumentParser) -> None:
    add_optional_word(parser, "prefix", "PREFIX", "how their paths begin")
    _add_output(parser, ("go-template", "json", "table", "terse"), "table")


def _list(args: argparse.Namespace) -> int:
    chosen, form = namespace(args) or "default", _form(args, "table")
    rows = ask(data_dir(args), "var_list", namespace=chosen, prefix=args.prefix or "")
    if form == "terse":
        for row in rows:
            print(f"{row['Namespace']}\t{row['Path']}" if chosen == "*" else row["Path"])
    elif form != "table":
        _show(rows, form, args)
    elif rows:
        lines = ((row["Namespace"], row["Path"], timestamp(row["ModifyTime"])) for row in rows)
        print(columns([("Namespace", "Path", "Last Updated"), *lines]))
    else:
        print("No matching variables found", file=sys.stderr)
    return exits.HOLDS


def _configure_purge(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH")
    _add_check_index(parser)
    _add_place(parser)


def _purge(args: argparse.Namespace) -> int:
    if args.check_index == 0:
        raise InputError("-check-index=0 stands for a variable that does not exist")
    place = _place(args)
    ask(data_dir(args), "var_purge", **place, check_index=args.check_index)
    print(f'Successfully purged variable "{place["path"]}"!')
    return exits.HOLDS


def _add_check_index(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-check-index",
        "--check-index",
        type=whole_number,
        metavar="INDEX",
        help="act only if this is the variable's modify index",
    )


def _add_output(parser: argparse.ArgumentParser, forms: tuple[str, ...], usual: str) -> None:
    meaning = f"(default: {usual} on a terminal, else json)"
    parser.add_argument("-out", "--out", choices=forms, help=meaning)
    parser.add_argument(
        "-json", "--json", dest="out", action="store_const", const="json", help="-out json"
    )
    parser.add_argument("-template", "--template", metavar="TEXT", help="for -out go-template")
    _add_place(parser)


def _add_place(parser: argparse.ArgumentParser) -> None:
    add_namespace(parser, "(default: $NOMAD_NAMESPACE, else default)")
    add_data_dir(parser)


def _place(args: argparse.Namespace) -> dict[str, str]:
    return {"namespace": namespace(args) or "default", "path": args.path.strip().strip("/")}


def _form(args: argparse.Namespace, on_terminal: str) -> str:
    return args.out or (on_terminal if sys.stdout.isatty() else "json")


def _show(value: Any, form: str, args: argparse.Namespace) -> None:
    if form == "json":
        print_json(value)
    elif form == "table":
        print(_table(value))
    elif form == "hcl":
        print(_hcl(value))
    elif form == "go-template":
        from ..formats.templates.render import render_value

        try:
            _write(render_value(args.template, value) + "\n")
        except ValueError as error:
            raise InputError(f"-template: {error}") from None


def _write(text: str) -> None:
    if sys.stdout.isatty():
        print(tamed(text), end="")
    else:
        sys.stdout.buffer.write(text.encode(errors="surrogateescape"))


def _table(row: dict[str, Any]) -> str:
    head = [("Namespace", row["Namespace"]), ("Path", row["Path"])]
    head.append(("Create Time", timestamp(row["CreateTime"])))
    if row["ModifyTime"] != row["CreateTime"]:
        head.append(("Modify Time", timestamp(row["ModifyTime"])))
    head.append(("Check Index", row["ModifyIndex"]))
    return f"{columns(head, ' = ')}\n\nItems\n{columns(row['Items'].items(), ' = ')}"


def _hcl(row: dict[str, Any]) -> str:
    def quoted(value: object) -> str:
        text = json.dumps(value, ensure_ascii=False)
        return re.sub(r"\$(?=\{)|[\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", text)

    head = {re.sub(r"\B(?=[A-Z])", "_", key).lower(): row[key] for key in row if key != "Items"}
    settings = "".join(f"{key:12} = {quoted(value)}\n" for key, value in head.items())
    items = "".join(f"  {quoted(key)} = {quoted(value)}\n" for key, value in row["Items"].items())
    return f"{settings}\nitems = {{\n{items}}}"
