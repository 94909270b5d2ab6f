"""The outcome of an exhaustive search."""

from collections.abc import Iterator

from ..formats.errors import InputError
from ..model.machine import Machine
from ..properties.reports import story
from ..properties.reports.first_cause import causes_first, first_causes
from ..properties.search.coverage import coverage
from ..properties.search.job_scopes import JOB_CUTS
from ..properties.search.watched import WELL_FORMED
from ..properties.spec import markdown
from ..properties.spec.describe import one_of
from ..properties.worlds.simulated.counts import MOST_COUNTED
from ._monitoring import Criteria
from ._runs import Run
from ._searching import Searched
from ._verdicts import HOLDS, INCONCLUSIVE, VIOLATED, WithVerdict


class Check(WithVerdict):
    """Every interleaving within a scope, searched as `allocward check` searches it."""

    def __init__(
        self, machine: Machine, scope: str, searched: Searched, criteria: Criteria
    ) -> None:
        self._scope, self._searched, self._criteria = scope, searched, criteria
        self._result = searched.result
        self._coverage = coverage(self._result, machine)
        untried = [change for change, count in searched.differences.items() if not count]
        self._doubts = story.doubts_about_changes(untried, searched.unfired)
        begun = sum(one.states > 0 for one in self._result.searches)
        unasked = (name for name, errors in searched.unasked.items() if len(errors) == begun)
        self._doubts += (f"{name} fits no configuration" for name in unasked)
        found = self._result.counterexamples
        self._waived = {
            name: Run(machine, found.pop(name), criteria._replace(waived=()), name)
            for name in criteria.waived
            if name in found
        }
        # What follows an event that no row decided says nothing of the rows.
        found = {WELL_FORMED: found[WELL_FORMED]} if WELL_FORMED in found else found
        runs = {name: Run(machine, scenario, criteria, name) for name, scenario in found.items()}
        recordings = {name: run._recording for name, run in runs.items()}
        self._causes = first_causes(recordings)
        self._found = {name: runs[name] for name in causes_first(recordings)}

    @property
    def verdict(self) -> str:
        if self._found:
            return VIOLATED
        return HOLDS if self.complete and not self._doubts else INCONCLUSIVE

    @property
    def broken(self) -> tuple[str, ...]:
        return tuple(sorted(self._found))

    @property
    def waived(self) -> tuple[str, ...]:
        """The invariants that do not count towards the verdict."""
        return self._criteria.waived

    @property
    def complete(self) -> bool:
        """Whether the search of the scope came to its end. If not, more may be broken in it."""
        return self._result.complete

    @property
    def states(self) -> int:
        """How many states were visited."""
        return self._result.states

    @property
    def coverage(self) -> dict[str, list[str]]:
        """The rows that fired and the hazards that were reached, as in `allocward check --json`."""
        return {key: list(names) for key, names in self._coverage._asdict().items()}

    def counterexample(self, invariant: str | None = None) -> Run:
        """A shortest run that breaks this invariant, which may be waived, or the first cause."""
        if invariant in self._waived:
            return self._waived[invariant]
        if not self._found:
            raise InputError(f"there is no counterexample: {self._headline()}")
        name = next(iter(self._found)) if invariant is None else invariant
        one_of(self._found, name, "invariant that this check found broken")
        return self._found[name]

    def __str__(self) -> str:
        stories = [
            f"\n{self._found[cause]}\n{story.describe_later(later)}".rstrip()
            for cause, later in self._causes.items()
        ]
        bounds = (f"  {name} ({states} states): {text}." for name, states, text in self._bounds())
        return "\n".join([self._headline(), *self._notes(), *(stories or ["Searched:", *bounds])])

    def _headline(self) -> str:
        size = (
            f"(scope {self._scope}{' of the job' * self._searched.of_job}, {self.states:,} states)"
        )
        if self._found:
            return f"Violated: {', '.join(self._found)} {size}."
        if not self.complete:
            return f"Inconclusive: the search was cut short {size}."
        if self._doubts:
            return f"Inconclusive: {'; '.join(self._doubts)} {size}."
        return f"All invariants hold{self._criteria.exception} {size}."

    def _notes(self) -> Iterator[str]:
        searches = self._result.searches
        of_all = f"of {len(searches)} configurations"
        for name in self.waived:
            steps = name in self._waived and len(self._waived[name]._scenario.steps)
            yield story.describe_waiver(name, steps)
        for why in dict.fromkeys(filter(None, (one.cut_short for one in searches))):
            count = sum(one.cut_short == why for one in searches)
            yield f"The search did not finish in {count} {of_all}: {why}."
        if left_out := self._searched.left_out:
            yield f"More may be broken: {left_out} configurations beyond the scope were left out."
        if self._found:
            return
        for name in sorted(self._searched.capped):
            yield f'The count of "{name}" reached {MOST_COUNTED}, and then stood for any more.'
        for change, count in self._searched.differences.items():
            yield f"The change at {change} made a difference in {count} {of_all}."
        for name, errors in self._searched.unasked.items():
            yield f"{name} was passed over in {len(errors)} {of_all}: it raised {errors[0]!r}."
        yield from (*[JOB_CUTS] * self._searched.of_job, *self._coverage.sentences())

    def _bounds(self) -> Iterator[tuple[str, str, str]]:
        for one in self._result.searches:
            cut = f". Not finished: {one.cut_short}" * bool(one.cut_short)
            if one.states:
                yield one.configuration.name, f"{one.states:,}", one.configuration.bounds + cut

    def _repr_markdown_(self) -> str:
        blocks = [f"**{self._headline()}**", *map(markdown.escaped, self._notes())]
        if self._found:
            broken = (
                (
                    name,
                    markdown.escaped(self._criteria.sentence(name)),
                    f"{len(run._scenario.steps)} steps",
                )
                for name, run in self._found.items()
            )
            blocks.append(markdown.table(("Broken", "Statement", "Shortest run"), broken))
        bounds = ([markdown.escaped(cell) for cell in row] for row in self._bounds())
        return "\n\n".join([*blocks, markdown.table(("Searched", "States", "Bounds"), bounds)])
