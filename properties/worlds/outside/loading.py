"""From `MODULE:CLASS` or `FILE.py:CLASS` to a subject's class, and back."""

import contextlib
import importlib
import os
import shlex
import sys
import sysconfig
import traceback
from pathlib import Path

from ....formats.errors import InputError
from ..linux.drivers import require
from .nomad_subject import NOMAD_WITH, NomadSubject

NOMAD = "nomad"


def load_subject(name: str) -> type:
    """A module is looked for in the current directory first, as by `python -m`."""
    if name == NOMAD:
        return NomadSubject
    where, _, attribute = name.rpartition(":")
    if not (where and attribute):
        raise InputError(
            f"{name!r} is no subject: give allocward, nomad, MODULE:CLASS or FILE.py:CLASS"
        )
    path = Path(where).absolute() if where.endswith(".py") else None
    if path and not path.is_file():
        raise InputError(f"there is no file {where}")
    sys.path[:0] = [*([str(path.parent)] if path else []), os.getcwd()]
    try:
        with contextlib.redirect_stdout(sys.stderr):  # Standard output may be for JSON.
            module = importlib.import_module(path.stem if path else where)
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot import {where}:\n{_traceback(error)}") from None
    if path and Path(module.__file__ or "") != path:
        raise InputError(f"Python already has a module named {path.stem}: rename {where}")
    found: object = module
    for part in attribute.split("."):
        if (found := getattr(found, part, None)) is None:
            raise InputError(f"{where} has no {attribute}")
    if not isinstance(found, type):
        raise InputError(f"{name} is not a class")
    return found


def nomad_for(driver: str) -> type:
    require(driver)
    return NOMAD_WITH[driver]


def name_of(subject: type) -> str:
    """For the names of files."""
    return NOMAD if subject in NOMAD_WITH.values() else subject.__name__


def command_for(subject: type) -> str | None:
    """The start of a shell command that puts it on the rig. None if it cannot be imported."""
    for driver in (name for name, each in NOMAD_WITH.items() if each is subject):
        flag = f" --driver {driver}" * (subject is not NomadSubject)
        return f"allocward simulate --subject {NOMAD}{flag}"
    file = getattr(sys.modules.get(subject.__module__), "__file__", None)
    if not file or "<locals>" in subject.__qualname__:
        return None
    root, modules = Path(file).with_suffix(""), list[str]()
    while not modules or (root / "__init__.py").exists():
        root, modules = root.parent, [root.name, *modules]
    module, before = ".".join(modules).removesuffix(".__init__"), ""
    is_found = root == Path.cwd() or root.is_relative_to(sysconfig.get_path("purelib"))
    if not is_found and len(modules) == 1:
        module = _from_here(Path(file))
    elif not is_found:
        before = f"PYTHONPATH={shlex.quote(_from_here(root))} "
    return f"{before}allocward simulate --subject {shlex.quote(f'{module}:{subject.__qualname__}')}"


def _from_here(path: Path) -> str:
    """Relative where it can be, so that the command works in another copy of the project."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _traceback(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)[1:]
    theirs = [frame for frame in frames if "importlib" not in frame.filename]
    lines = [*traceback.format_list(theirs), *traceback.format_exception_only(error)]
    return "".join(lines).rstrip()
