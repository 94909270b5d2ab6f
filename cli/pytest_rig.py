"""What the fixture `allocward_rig` does: the runs are made once, and each case reads its share."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import pytest

from .. import api
from .progress import now_and_then


class RigFixture:
    def __init__(
        self, request: pytest.FixtureRequest, results: dict[object, Any], default_runs: int
    ) -> None:
        self._request, self._results, self._default_runs = request, results, default_runs
        self.is_used = False

    def __call__(
        self,
        subject: type,
        *,
        examples: int | None = None,
        seed: int | None = None,
        jobs: Iterable[Any] | None = None,
        faults: Iterable[str] | None = None,
        scenario: api.Run | Mapping[str, Any] | str | os.PathLike[str] | None = None,
    ) -> None:
        """The command line's seed and number of runs come before the test's own."""
        __tracebackhide__ = True
        if scenario is not None and (examples, seed, jobs, faults) != (None,) * 4:
            pytest.fail("a scenario takes no examples, seed, jobs or faults", pytrace=False)
        options = self._request.config.option
        examples = _first(options.allocward_runs, examples, self._default_runs)
        settings = {"seed": _first(options.allocward_seed, seed), "jobs": jobs, "faults": faults}
        if self.is_used:  # A skip or a known fault in the first call would hide the second.
            pytest.fail(f"call {self._request.fixturename} once in a test", pytrace=False)
        self.is_used, node = True, self._request.node
        others = (id(v) for k, v in node.callspec.params.items() if k != self._request.fixturename)
        key = node.parent.nodeid, node.originalname, *others
        if is_first := key not in self._results:
            self._results[key] = self._run(subject, examples, settings, scenario)
        self._judge(self._results[key], self._request.param, is_first)

    def _run(
        self, subject: type, examples: int, settings: dict[str, Any], scenario: Any
    ) -> api.RigResult | api.InputError:
        artifacts = self._request.config.option.allocward_artifacts
        rig = api.Rig(subject, artifacts=artifacts, progress=now_and_then(self._show))
        try:
            return rig.simulate(examples, **settings) if scenario is None else rig.play(scenario)
        except api.InputError as error:
            return error

    def _show(self, text: str) -> None:
        plugins = self._request.config.pluginmanager
        capture, terminal = map(plugins.get_plugin, ("capturemanager", "terminalreporter"))
        if capture and terminal:
            with capture.global_and_fixture_disabled():
                terminal.write(f"\nallocward: {text} ", flush=True)

    def _judge(
        self, outcome: api.RigResult | api.InputError, invariant: str, is_first: bool
    ) -> None:
        __tracebackhide__ = True
        if isinstance(outcome, api.InputError):
            pytest.fail(str(outcome), pytrace=False)
        result = outcome._result
        self._request.node.user_properties += [("seed", result.seed), ("runs", outcome.runs)]
        if invariant in result.found:
            pytest.fail(result.text_about(invariant), pytrace=False)
        if invariant in result.known:
            pytest.xfail(f"a known fault: {result.known[invariant]}")
        if result.doubts:
            # Every case fails for this, and the story need be told only once.
            brief = result.headline().partition("\n")[0]
            pytest.fail(result.text() if is_first else brief, pytrace=False)
        if invariant in result.untested:
            pytest.skip(result.why_untested(invariant))


def _first(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)
