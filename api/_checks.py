"""The outcome of an exhaustive search."""

from ..formats.errors import InputError
from ..model.machine import Machine
from ..properties.reports import story
from ..properties.reports.first_cause import causes_first, first_causes
from ..properties.search import check as search
from ..properties.spec import markdown
from ..properties.spec.describe import one_of
from ._monitoring import WELL_FORMED, OwnInvariant, sentence
from ._runs import Run
from ._verdicts import HOLDS, INCONCLUSIVE, VIOLATED, WithVerdict


class Check(WithVerdict):
    """Every interleaving within a scope, searched as `allocward check` searches it."""

    def __init__(
        self,
        machine: Machine,
        scope: str,
        result: search.Searches,
        own: dict[str, OwnInvariant],
        untried: list[str],
    ) -> None:
        self._scope, self._result, self._own, self._untried = scope, result, own, untried
        found = {str(name): scenario for name, scenario in result.counterexamples.items()}
        # What follows an event that no row decided says nothing of the rows.
        found = {WELL_FORMED: found[WELL_FORMED]} if WELL_FORMED in found else found
        runs = {name: Run(machine, scenario, own, name) for name, scenario in found.items()}
        recordings = {name: run._recording for name, run in runs.items()}
        self._causes = first_causes(recordings)
        self._found = {name: runs[name] for name in causes_first(recordings)}

    @property
    def verdict(self) -> str:
        if self._found:
            return VIOLATED
        return HOLDS if self.complete and not self._untried else INCONCLUSIVE

    @property
    def broken(self) -> tuple[str, ...]:
        return tuple(sorted(self._found))

    @property
    def complete(self) -> bool:
        """Whether the search came to its end. If not, more may be broken than it found."""
        return self._result.complete

    @property
    def states(self) -> int:
        """How many states were visited."""
        return self._result.states

    def counterexample(self, invariant: str | None = None) -> Run:
        """A shortest run that breaks this invariant, or the first cause."""
        if not self._found:
            raise InputError(f"there is no counterexample: {self._headline()}")
        name = next(iter(self._found)) if invariant is None else invariant
        one_of(self._found, name, "invariant that this check found broken")
        return self._found[name]

    def __str__(self) -> str:
        cut = [
            f"{one.configuration.name} was not finished: {one.cut_short}."
            for one in self._result.searches
            if one.cut_short
        ]
        stories = (
            f"\n{self._found[cause]}\n{story.describe_later(later)}".rstrip()
            for cause, later in self._causes.items()
        )
        return "\n".join([self._headline(), *cut, *stories])

    def _headline(self) -> str:
        size = f"(scope {self._scope}, {self.states:,} states)"
        if self._found:
            return f"Violated: {', '.join(self._found)} {size}."
        if not self.complete:
            return f"Inconclusive: the search was cut short {size}."
        if self._untried:
            return (
                f"Inconclusive: the change at {', '.join(self._untried)} made no difference to any "
                f'step {size}. Try scope "default", which has lifecycle roles and requests.'
            )
        return f"All invariants hold {size}."

    def _repr_markdown_(self) -> str:
        blocks = [f"**{self._headline()}**"]
        if self._found:
            broken = (
                (
                    name,
                    markdown.escaped(sentence(name, self._own)),
                    f"{len(run._scenario.steps)} steps",
                )
                for name, run in self._found.items()
            )
            blocks.append(markdown.table(("Broken", "Statement", "Shortest run"), broken))
        bounds = (
            (
                one.configuration.name,
                f"{one.states:,}",
                one.configuration.bounds + f". Not finished: {one.cut_short}" * bool(one.cut_short),
            )
            for one in self._result.searches
        )
        return "\n\n".join([*blocks, markdown.table(("Searched", "States", "Bounds"), bounds)])
