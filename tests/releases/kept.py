"""The scenarios that break some release of Nomad, as `kept.toml` describes them."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from allocward.properties.reproduction.script import LAST_WAIT
from allocward.properties.scenario import load_scenario
from allocward.properties.subject_traits import driver_for
from support.needs import ROOT

SCENARIOS = ROOT / "properties/worlds/outside/scenarios"
REPORTS = ROOT / "docs/findings"
RECORDINGS = ROOT / "tests/data/findings"


class Kept(NamedTuple):
    name: str
    what: str
    thread: int | None = None
    title: str = ""
    expected: str = ""
    observed: str = ""
    near: str = ""
    driver: str = ""  # if it is not the plainest that can run the scenario
    wait: int = LAST_WAIT
    replay_wait: int = 0
    shown: str = ""
    replay: Sequence[str] = ()
    also: Sequence[str] = ()
    is_race: bool = False

    @property
    def invariant(self):
        return self.name.partition(".")[0]

    @property
    def path(self):
        return SCENARIOS / f"nomad.{self.name}.json"

    @property
    def scenario(self):
        return load_scenario(self.path)

    @property
    def task_driver(self):
        return self.driver or driver_for(self.scenario.placements)


KEPT = {
    name: Kept(name, **fields)
    for name, fields in tomllib.loads(Path(__file__).with_suffix(".toml").read_text()).items()
}
FINDINGS = {name: each for name, each in KEPT.items() if each.title}
