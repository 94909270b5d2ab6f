"""The outcome of random runs."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ..formats.errors import InputError
from ..properties.reports import story
from ..properties.reports.first_cause import causes_first, first_causes
from ..properties.reports.recorder import untested
from ..properties.search.watched import WELL_FORMED
from ..properties.spec.describe import one_of
from ._runs import Run
from ._setups import Setup
from ._verdicts import HOLDS, INCONCLUSIVE, VIOLATED, WithVerdict

if TYPE_CHECKING:
    from ..properties.random.simulate import Campaign


class Simulation(WithVerdict):
    """Random runs of the real agent in the simulated world, as `allocward simulate` makes them."""

    def __init__(self, setup: Setup, campaign: "Campaign") -> None:
        self._campaign, self._criteria = campaign, setup.criteria
        found = {str(name): each for name, each in campaign.counterexamples.items()}
        # What follows an event that no row decided says nothing of the rows.
        found = {WELL_FORMED: found[WELL_FORMED]} if WELL_FORMED in found else found
        self._causes = first_causes(found)
        self._found = {n: setup.run_of(found[n].scenario, n) for n in causes_first(found)}
        unfired = (name for name in setup.faults or () if not campaign.faults[name])
        self._doubts = [
            *campaign.doubts,
            *(f"the fault {name} never happened" for name in unfired),
            *story.doubts_about_changes(setup.watched.untried, setup.watched.unfired.values()),
        ]

    @property
    def verdict(self) -> str:
        return VIOLATED if self._found else INCONCLUSIVE if self._doubts else HOLDS

    @property
    def broken(self) -> tuple[str, ...]:
        return tuple(sorted(self._found))

    @property
    def waived(self) -> tuple[str, ...]:
        """The invariants that do not count towards the verdict."""
        return self._criteria.waived

    @property
    def seed(self) -> int:
        """With the same arguments, it makes the same runs again."""
        return self._campaign.seed

    @property
    def runs(self) -> int:
        """How many were made."""
        return self._campaign.runs

    @property
    def faults(self) -> Mapping[str, int]:
        """How often each fault happened, if it did."""
        return dict(self._campaign.faults)

    @property
    def untested(self) -> tuple[str, ...]:
        """The built-in invariants that no run brought to where they could have been broken."""
        return tuple(untested(self._campaign.hazards))

    def counterexample(self, invariant: str | None = None) -> Run:
        """A shrunk run that breaks this invariant, or the first cause."""
        if not self._found:
            raise InputError(f"there is no counterexample: {self._headline()}")
        name = next(iter(self._found)) if invariant is None else invariant
        return self._found[one_of(self._found, name, "invariant that these runs have broken")]

    def __str__(self) -> str:
        gaps = [f"Not put to the test: {', '.join(self.untested)}."] * bool(self.untested)
        stories = (
            f"\n{self._found[cause]}\n{story.describe_later(later)}".rstrip()
            for cause, later in self._causes.items()
        )
        return "\n".join(
            [self._headline(), *map(story.describe_waiver, self.waived), *gaps, *stories]
        )

    def _headline(self) -> str:
        size = f"({self.runs:,} runs, {self._campaign.steps:,} steps, seed {self.seed})"
        if self._found:
            return f"Violated: {', '.join(self._found)} {size}."
        if self._doubts:
            return f"Inconclusive: {'; '.join(self._doubts)} {size}."
        return f"All invariants hold{self._criteria.exception} {size}."
