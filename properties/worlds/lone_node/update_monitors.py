"""The rules of rolling updates, by `docs/updates.md`."""

from collections.abc import Callable

from . import history as h
from .expected import Expectations
from .jobs import full_job
from .node_rule import Messages, NodeRule, Witness, is_the_end, killed_while
from .seen import SeenDeployment, SeenSlot


def _max_parallel(e: Expectations, fact: h.NodeFact) -> Messages:
    """A slot gets its turn only while fewer than max_parallel are new and not yet healthy."""
    for deployment, given in _turns(e, fact):
        if (down := len(deployment.unproven) + len(given)) > deployment.rules.max_parallel:
            yield f"{given[-1].newest} gets its turn, which makes {down} that are not yet healthy"


def _down_first(e: Expectations, fact: h.NodeFact) -> Messages:
    """Those that may be down already go first."""
    for deployment, given in _turns(e, fact):
        best = max(given, key=_soundness)
        for slot in deployment.waiting:
            if slot not in given and _soundness(slot) < _soundness(best):
                yield f"{best.newest} gets its turn before {slot.newest}, which may be down"


def _bad_release_stops(e: Expectations, fact: h.NodeFact) -> Messages:
    """The first unhealthy allocation fails the deployment, and no slot gets a turn after that."""
    for deployment, given in _turns(e, fact):
        if deployment.fault or deployment.status != "running":
            why = deployment.fault or f"the deployment is {deployment.status}"
            yield f"{given[0].newest} gets its turn, though {why}"
    if isinstance(fact, h.NodeSettled):
        for key, deployment in e.running_deployments().items():
            if deployment.fault:
                yield f"the deployment of job {key} goes on, though {deployment.fault}"


def _keeps_version(e: Expectations, fact: h.NodeFact) -> Messages:
    """A new allocation has the slot's old version until its turn, and the job's from then on."""
    if isinstance(fact, h.AllocPlaced) and (job := e.slots[fact.slot].job):
        given = fact.job.groups[0].model_copy(update={"count": job.copies})
        if given != full_job(job).groups[0]:
            yield f"allocation {fact.alloc} has version {fact.job.version}, and not that of {job}"


def _true_health(e: Expectations, fact: h.NodeFact) -> Messages:
    """Healthy takes min_healthy_time without a break, and unhealthy a failure or the deadline."""
    if isinstance(fact, h.AllocJudged) and (trial := (alloc := e.allocs[fact.alloc]).trial):
        if fact.healthy and trial.proved_by(fact.at) is None:
            yield f"{alloc} is found healthy, and has not been up for min_healthy_time"
        is_overdue = fact.at >= trial.begun + trial.rules.healthy_deadline
        if not (fact.healthy or alloc.task_failed or is_overdue):
            yield f"{alloc} is found unhealthy before its deadline, and no task has failed"


def _health_not_late(e: Expectations, fact: h.NodeFact) -> Messages:
    """On a node that has settled, no verdict is overdue."""
    if isinstance(fact, h.NodeSettled):
        for deployment in e.running_deployments().values():
            for alloc, trial in deployment.on_trial:
                if _has_passed(trial.rules.min_healthy_time, trial.known_up_since, fact.at):
                    yield f"{alloc} has been up for min_healthy_time, and is not found healthy"
                if _has_passed(trial.rules.healthy_deadline, trial.known_since, fact.at):
                    yield f"{alloc} is past its healthy_deadline, and has no verdict"


def _true_outcome(e: Expectations, fact: h.NodeFact) -> Messages:
    """A deployment succeeds only with every slot healthy, fails only for a cause, and stays so."""
    if isinstance(fact, h.DeploymentShown) and fact.status in ("successful", "cancelled"):
        was = e.unended.get((fact.key, fact.version))
        if was == "reverting":  # The job may have a newer version by now.
            yield f"the deployment of job {fact.key} is {fact.status}, after it had failed"
    if not (isinstance(fact, h.DeploymentShown) and (deployment := _changed(e, fact))):
        return
    said = f"the deployment of job {fact.key} is {fact.status}"
    if deployment.status != "running":
        if (deployment.status, fact.status) != ("reverting", "failed"):
            yield f"{said}, after it was {deployment.status}"
    elif fact.status == "successful":
        if deployment.fault:
            yield f"{said}, though {deployment.fault}"
        for slot in deployment.waiting + deployment.unproven:
            yield f"{said}, though {slot.newest} is not new and healthy"
    elif fact.status == "cancelled":
        yield f"{said}, and nothing asked for that"
    elif not (deployment.fault or _is_late(deployment, deployment.progress, fact.at)):
        yield f"{said}, in time and with no unhealthy allocation"


def _auto_revert(e: Expectations, fact: h.NodeFact) -> Messages:
    """A failure brings back the newest stable version, if that was asked for, and nothing else."""
    if isinstance(fact, h.JobReverted):
        target = e.revert_target(fact.key)
        if not target or e.deployments[fact.key].status != "reverting":
            yield f"job {fact.key} gets a new version, and nothing asked for it"
        elif fact.job.groups != full_job(target).groups:
            yield f"job {fact.key} is reverted, but not to the {target}"
    elif isinstance(fact, h.DeploymentShown) and (deployment := _changed(e, fact)):
        target = e.revert_target(fact.key)
        if fact.status == "reverting" and not target:
            yield f"job {fact.key} is to be reverted, unasked or with no version to go back to"
        elif fact.status == "failed" and target:
            others = (slot.job for name, slot in e.slots.items() if name.job != fact.key)
            is_taken = any(job and 0 < job.port == target.port for job in others)
            if deployment.status == "running" or not (
                is_taken or (target.port and target.copies > 1)
            ):
                yield f"the deployment fails, and does not bring back the {target}"


def _deployment_ends(e: Expectations, fact: h.NodeFact) -> Messages:
    """On a node that has settled, a deployment only waits for health. In the end none is left."""
    if isinstance(fact, h.NodeSettled):
        for key, deployment in e.running_deployments().items():
            if not (deployment.waiting or deployment.unproven):
                yield f"the deployment of job {key} goes on, with every slot healthy"
            elif deployment.waiting and len(deployment.unproven) < deployment.rules.max_parallel:
                yield f"the deployment of job {key} has room, and gives no slot its turn"
            elif _is_late(deployment, deployment.known_progress, fact.at):
                yield f"the deployment of job {key} goes on past its progress_deadline"
        for key, version in sorted(e.unended):
            current = e.running_deployments().get(key)
            if is_the_end(fact) or not (current and current.version == version):
                yield f"the deployment of version {version} of job {key} does not end"


def _turns(e: Expectations, fact: h.NodeFact) -> list[tuple[SeenDeployment, list[SeenSlot]]]:
    """Each deployment of which slots get their turn now, with those."""
    if not isinstance(fact, h.TurnsHad):
        return []
    given: dict[object, tuple[SeenDeployment, list[SeenSlot]]] = {}
    for name in fact.slots:
        if e.slots[name].at_its_turn:
            given.setdefault(name.job, (e.deployments[name.job], []))[1].append(e.slots[name])
    return list(given.values())


def _soundness(slot: SeenSlot) -> int:
    return {False: 1, None: 2, True: 3}[alloc.healthy] if (alloc := slot.staying) else 0


def _changed(e: Expectations, fact: h.DeploymentShown) -> SeenDeployment | None:
    """The job's current deployment, if this is news of it."""
    current = e.deployments.get(fact.key)
    is_news = current and current.version == fact.version and current.status != fact.status
    return current if is_news and fact.status != "forgotten" else None


def _has_passed(seconds: int, since: float | None, now: float) -> bool:
    return since is not None and now >= since + seconds


def _is_late(deployment: SeenDeployment, since: float | None, now: float) -> bool:
    limit = deployment.rules.progress_deadline
    return bool(limit) and _has_passed(limit, since, now)


# The witnesses.


def _killed_during(holds: Callable[[SeenDeployment], object]) -> Witness:
    return lambda e, fact: (
        isinstance(fact, h.AgentKilled) and any(map(holds, e.deployments.values()))
    )


def _has_a_choice(e: Expectations, fact: h.NodeFact) -> bool:
    return any(
        len(given) < len(deployment.waiting) and len(set(map(_soundness, deployment.waiting))) > 1
        for deployment, given in _turns(e, fact)
    )


def _replaced_before_its_turn(e: Expectations, fact: h.NodeFact) -> bool:
    return isinstance(fact, h.AllocPlaced) and bool(e.slots[fact.slot].at_its_turn)


def _breaks_off_a_proof(e: Expectations, fact: h.NodeFact) -> bool:
    if not (isinstance(fact, h.CheckChanged | h.ExitHeard) and fact.alloc in e.allocs):
        return False
    trial = e.allocs[fact.alloc].trial
    return bool(trial and trial.up_since is not None and trial.proved_by(fact.at) is None)


def _fails_by_progress(e: Expectations, fact: h.NodeFact) -> bool:
    if not (isinstance(fact, h.DeploymentShown) and (deployment := _changed(e, fact))):
        return False
    return fact.status in ("failed", "reverting") and not deployment.fault


def _reverts_beside_the_old(e: Expectations, fact: h.NodeFact) -> bool:
    return isinstance(fact, h.JobReverted) and any(s.at_its_turn for s in e.slots_of(fact.key))


# fmt: off
UPDATE_RULES = (
    NodeRule("max-parallel", "a kill while slots wait for their turn",
             _killed_during(lambda d: d.status == "running" and d.waiting), _max_parallel),
    NodeRule("down-first", "a turn while one of those that wait may be down",
             _has_a_choice, _down_first),
    NodeRule("bad-release-stops", "a kill after a bad release, with slots that never had a turn",
             killed_while(lambda slot: slot.at_its_turn and slot.at_its_turn.flaw),
             _bad_release_stops),
    NodeRule("keeps-version", "a replacement in a slot that has not had its turn",
             _replaced_before_its_turn, _keeps_version),
    NodeRule("true-health", "a break within min_healthy_time", _breaks_off_a_proof, _true_health),
    NodeRule("health-not-late", "a kill while a verdict is waited for",
             _killed_during(lambda d: d.status == "running" and d.on_trial), _health_not_late),
    NodeRule("true-outcome", "a deployment that misses its progress_deadline",
             _fails_by_progress, _true_outcome),
    NodeRule("auto-revert", "a revert while slots still have the old version",
             _reverts_beside_the_old, _auto_revert),
    NodeRule("deployment-ends", "a kill between a failure and its revert",
             _killed_during(lambda d: d.status == "reverting"), _deployment_ends),
)
# fmt: on
