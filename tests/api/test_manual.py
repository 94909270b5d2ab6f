import dataclasses
import re

import pytest
from typing_extensions import is_typeddict

from allocward import api
from support.needs import ROOT

PAGE = (ROOT / "docs/api.md").read_text()
OTHER_PAGES = "".join((ROOT / f"docs/{n}.md").read_text() for n in ("subjects", "reproducing"))


def test_the_public_names_are_those_of_all():
    assert {name for name in dir(api) if not name.startswith("_")} == set(api.__all__)


@pytest.mark.parametrize("name", api.__all__)
def test_each_public_name_and_member_is_in_the_manual(name):
    thing = getattr(api, name)
    assert thing.__doc__
    members = [] if name == "InputError" else [one for one in dir(thing) if one[0] != "_"]
    if name == "Simulator":  # It inherits its rules, and all that is Hypothesis's.
        members = [one for one in members if one in vars(thing) and one != "TestCase"]
    if is_typeddict(thing):
        members = list(thing.__annotations__)
    if dataclasses.is_dataclass(thing):
        members += (field.name for field in dataclasses.fields(thing))
    for word in (name, *members):
        assert re.search(rf"`(\w+\.)?{word}[`(]", PAGE + OTHER_PAGES), word
