"""The search and the cycle search, on models whose answers are known from elsewhere."""

import pytest

from allocward.properties.search.cycles import CycleSearch
from allocward.properties.search.explore import Exploration, Limits
from support.two_phase import two_phase


@pytest.mark.parametrize(
    ("managers", "sort", "states"), [(3, False, 288), (5, False, 8832), (5, True, 314)]
)
def test_two_phase_commit_has_the_published_number_of_states(managers, sort, states):
    exploration = Exploration(*two_phase(managers, sort)).run()
    assert (len(exploration.states), exploration.cut_short) == (states, None)


def test_paths_are_shortest():
    exploration = Exploration(1, lambda n: [("+1", n + 1), ("*2", n * 2)] if n < 40 else []).run()
    assert len(exploration.path_to(exploration.numbers[32])) == 5


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_an_interrupted_search_is_cut_short(error):
    def successors(n):
        if n == 5:
            raise error
        return [("next", n + 1)]

    assert Exploration(0, successors).run().cut_short


@pytest.mark.parametrize("limits", [Limits(seconds=0), Limits(states=100)])
def test_a_search_that_reaches_a_limit_is_cut_short(limits):
    assert "limit" in Exploration(0, lambda n: [("next", n + 1)]).run(limits).cut_short


def lassos(edges, owing):
    """`edges` are written `a fair b`. A label in capitals is an action that need never happen."""
    triples = [edge.split() for edge in edges]
    exploration = Exploration("a", lambda at: [(label, b) for a, label, b in triples if a == at])
    cycles = CycleSearch(
        exploration,
        lambda state: frozenset(["obligation"] if state in owing else []),
        lambda label: None if label.isupper() else label,
    )
    exploration.run(on_expanded=cycles.add_edges)
    return [(lasso.stem, lasso.cycle) for lasso in cycles.lassos(lambda obligation: obligation)]


@pytest.mark.parametrize(
    ("edges", "owing", "expected"),
    [
        (["a go b"], "b", [(["go"], [])]),
        (["a go b", "b LUCK c"], "b", [(["go"], [])]),
        (["a go b", "b pay c"], "ab", []),
        (["a go b", "b x c", "c y b"], "bc", [(["go"], ["x", "y"])]),
        (["a go b", "b x c", "c y b"], "b", []),
        (["a go b", "b x c", "c y b", "b pay d", "c pay d"], "bc", []),
        (["a go b", "b x c", "c y b", "b pay d"], "bc", [(["go"], ["x", "y"])]),
    ],
    ids=[
        "deadlock",
        "only luck could help",
        "paid",
        "loop",
        "paid on each round",
        "a way out stays open",
        "a way out is open only now and then",
    ],
)
def test_liveness_under_weak_fairness(edges, owing, expected):
    assert lassos(edges, owing) == expected
