"""The outcome of an exhaustive search."""

from ..formats.errors import InputError
from ..model.machine import Machine
from ..properties.search import check as search
from ..properties.spec import markdown
from ..properties.spec.describe import one_of
from ._runs import Run
from ._trials import WELL_FORMED, OwnInvariant, sentence
from ._verdicts import HOLDS, INCONCLUSIVE, VIOLATED, Judged


class Check(Judged):
    """Every interleaving within a scope, searched as `allocward check` searches it."""

    def __init__(
        self,
        machine: Machine,
        scope: str,
        result: search.Searches,
        own: dict[str, OwnInvariant],
        untried: list[str],
    ) -> None:
        self._machine, self._scope, self._result, self._own = machine, scope, result, own
        self._untried = untried
        found = {str(name): scenario for name, scenario in result.counterexamples.items()}
        # What follows an event that no row decided says nothing of the rows.
        self._found = {WELL_FORMED: found[WELL_FORMED]} if WELL_FORMED in found else found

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
        """A shortest run that breaks this invariant, or any."""
        if not self._found:
            raise InputError(f"there is no counterexample: {self._headline()}")
        name = next(iter(self._found)) if invariant is None else invariant
        one_of(self._found, name, "invariant that this check found broken")
        return Run(self._machine, self._found[name], self._own, name)

    def __str__(self) -> str:
        cut = [
            f"{one.configuration.name} was not finished: {one.cut_short}."
            for one in self._result.searches
            if one.cut_short
        ]
        stories = (f"\n{self.counterexample(name)}" for name in self._found)
        return "\n".join([self._headline(), *cut, *stories])

    def _headline(self) -> str:
        size = f"(scope {self._scope}, {self.states:,} states)"
        if self._found:
            return f"Violated: {', '.join(self.broken)} {size}."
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
                (name, markdown.escaped(sentence(name, self._own)), f"{len(scenario.steps)} steps")
                for name, scenario in self._found.items()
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
