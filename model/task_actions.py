"""The actions of the task table: changes of state, and requests to the host and the timers."""

from .effects import (
    Adopt,
    Arm,
    AwaitData,
    Countdown,
    Deregister,
    Disarm,
    Prepare,
    Probe,
    Register,
    Release,
    Signal,
    Spawn,
    Sweep,
    WatchTemplates,
)
from .events import On
from .specs import ChangeMode
from .states import Outcome, Phase, Wish
from .task_guards import TaskTurn, change_signals
from .task_notes import backoff_delay


def prepare(t: TaskTurn) -> None:
    """Ask the host to prepare it, and set the deadline for that if it has one."""
    spec = t.state.spec
    if spec.prepare_timeout:
        t.emit(Arm(spec.name, timer=On.PREPARE_TIMEOUT, duration=spec.prepare_timeout))
    t.emit(Prepare(spec.name))


def cancel_prepare_timeout(t: TaskTurn) -> None:
    if t.state.spec.prepare_timeout:
        t.emit(Disarm(t.state.spec.name, timer=On.PREPARE_TIMEOUT))


def spawn(t: TaskTurn) -> None:
    t.emit(Spawn(t.state.spec.name))


def save_identity(t: TaskTurn) -> None:
    t.state = t.state._replace(process=t.event.process)


def save_start(t: TaskTurn) -> None:
    """Add a container's start to its identity."""
    if t.state.spec.in_container:
        save_identity(t)


def release(t: TaskTurn) -> None:
    t.emit(Release(t.state.spec.name))


def register(t: TaskTurn) -> None:
    t.emit(Register(t.state.spec.name))


def deregister(t: TaskTurn) -> None:
    t.emit(Deregister(t.state.spec.name))


def keep_exit(t: TaskTurn) -> None:
    succeeded = t.event.exit.code == 0
    t.state = t.state._replace(outcome=Outcome.SUCCEEDED if succeeded else Outcome.CRASHED)


def keep_start_failure(t: TaskTurn) -> None:
    recoverable = t.event.notice is not None and t.event.notice.recoverable
    t.state = t.state._replace(outcome=Outcome.START_FAILED if recoverable else Outcome.UNSTARTABLE)


def keep_out_of_memory(t: TaskTurn) -> None:
    """Remember that the start failed, and that a retry could help."""
    t.state = t.state._replace(outcome=Outcome.START_FAILED)


def keep_timed_out(t: TaskTurn) -> None:
    """Remember that the start took too long, and that a retry could help."""
    t.state = t.state._replace(outcome=Outcome.START_FAILED)


def keep_never_ran(t: TaskTurn) -> None:
    t.state = t.state._replace(outcome=Outcome.NEVER_RAN)


def sweep(t: TaskTurn) -> None:
    t.emit(Sweep(t.state.spec.name, process=t.state.process))


def forget_run(t: TaskTurn) -> None:
    t.state = t.state._replace(process=None, outcome=None, wish=Wish.RUN, sweep_failed=False)
    forget_changes(t)


def open_window(t: TaskTurn) -> None:
    """Start the restart window, unless one is open or the policy has no attempts to count."""
    policy = t.state.spec.restart
    if policy.attempts and not t.state.window_open:
        t.state = t.state._replace(window_open=True)
        t.emit(Arm(t.state.spec.name, timer=On.WINDOW_OVER, duration=policy.interval))


def close_window(t: TaskTurn) -> None:
    t.state = t.state._replace(window_open=False, attempts=0)
    t.emit(Disarm(t.state.spec.name, timer=On.WINDOW_OVER))


def use_attempt(t: TaskTurn) -> None:
    t.state = t.state._replace(attempts=t.state.attempts + 1)


def arm_backoff(t: TaskTurn) -> None:
    t.emit(Arm(t.state.spec.name, timer=On.BACKOFF_OVER, duration=backoff_delay(t)))


def cancel_backoff(t: TaskTurn) -> None:
    t.emit(Disarm(t.state.spec.name, timer=On.BACKOFF_OVER))


def fail(t: TaskTurn) -> None:
    t.state = t.state._replace(failed=True)


def wish_restart(t: TaskTurn) -> None:
    t.state = t.state._replace(wish=Wish.RESTART)


def wish_replace(t: TaskTurn) -> None:
    t.state = t.state._replace(wish=Wish.REPLACE)


def wish_rerun(t: TaskTurn) -> None:
    t.state = t.state._replace(wish=Wish.RERUN)


def wish_end(t: TaskTurn) -> None:
    t.state = t.state._replace(wish=Wish.END)


def wish_stop(t: TaskTurn) -> None:
    t.state = t.state._replace(wish=Wish.STOP)


def count_shutdown_delay(t: TaskTurn) -> None:
    spec = t.state.spec
    t.emit(Countdown(spec.name, timer=On.DELAY_OVER, duration=spec.shutdown_delay))


def send_kill_signal(t: TaskTurn) -> None:
    spec = t.state.spec
    t.emit(Signal(spec.name, name=spec.kill_signal, confirm=spec.in_container))


def count_kill_timeout(t: TaskTurn) -> None:
    """Count the kill_timeout from the signal. An engine must first say that it took that."""
    if not t.state.spec.in_container:
        count_confirmed_kill_timeout(t)


def count_confirmed_kill_timeout(t: TaskTurn) -> None:
    spec = t.state.spec
    t.emit(Countdown(spec.name, timer=On.KILL_TIMEOUT, duration=spec.kill_timeout))


def send_sigkill(t: TaskTurn) -> None:
    t.emit(Signal(t.state.spec.name, name="SIGKILL"))


def send_asked_signal(t: TaskTurn) -> None:
    t.emit(Signal(t.state.spec.name, name=t.event.text))


def cancel_deadlines(t: TaskTurn) -> None:
    name = t.state.spec.name
    t.emit(Disarm(name, timer=On.DELAY_OVER), Disarm(name, timer=On.KILL_TIMEOUT))


def remember_phase(t: TaskTurn) -> None:
    t.state = t.state._replace(resume=t.state.phase)


def resume_signalled(t: TaskTurn) -> None:
    t.state = t.state._replace(resume=Phase.SIGNALLED)


def resume_killing(t: TaskTurn) -> None:
    t.state = t.state._replace(resume=Phase.KILLING)


def probe(t: TaskTurn) -> None:
    if t.state.process:
        t.emit(Probe(t.state.spec.name, process=t.state.process))


def adopt(t: TaskTurn) -> None:
    t.emit(Adopt(t.state.spec.name))


def await_data(t: TaskTurn) -> None:
    """Ask for `data_arrived`."""
    t.emit(AwaitData(t.state.spec.name))


def watch_templates(t: TaskTurn) -> None:
    """Have the host keep its templates up to date, if any follows data."""
    if t.state.spec.templates:
        t.emit(WatchTemplates(t.state.spec.name))


def arm_splay(t: TaskTurn) -> None:
    """Set the timer to a random part of the longest `splay`, unless it is running."""
    if not t.state.changes:
        splay = max(rule.splay for rule in t.event.changes if rule.mode is not ChangeMode.NOOP)
        t.emit(Arm(t.state.spec.name, timer=On.SPLAY_OVER, duration=splay * (1 - t.event.jitter)))


def keep_changes(t: TaskTurn) -> None:
    """Remember what the changed templates call for."""
    t.state = t.state._replace(changes=tuple(sorted({*t.state.changes, *t.event.changes})))


def send_change_signals(t: TaskTurn) -> None:
    """Send the `change_signal` of each changed template."""
    name = t.state.spec.name
    t.emit(*(Signal(name, name=signal, for_change=True) for signal in change_signals(t.state)))


def forget_changes(t: TaskTurn) -> None:
    """Forget the changed templates, and cancel their splay."""
    if t.state.changes:
        t.state = t.state._replace(changes=())
        t.emit(Disarm(t.state.spec.name, timer=On.SPLAY_OVER))
