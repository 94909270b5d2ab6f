import logging

from allocward.cli import agent_log


def test_a_repeated_error_is_logged_at_a_bounded_rate_and_hides_no_other(capfd, monkeypatch):
    log = logging.Logger("test")
    log.addHandler(agent_log.BoundedHandler())

    def fail(times):
        for number in range(times):
            log.error("failure %d", number)

    fail(10_000)
    log.error("another")
    monkeypatch.setattr(agent_log, "WINDOW_SECONDS", 0)
    fail(1)
    *first, another, last = capfd.readouterr().err.splitlines()
    assert len(first) == agent_log.BURST
    assert "left out" in first[-1]
    assert another.endswith("[ERROR] another")
    assert last.endswith(f"failure 0 ({10_000 - agent_log.BURST} more like this were left out)")
