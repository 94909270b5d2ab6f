"""A job's deployment, as part of a plan. This feeds the deployment machine, and does as it says."""

from collections.abc import Collection, Mapping

from ...formats.job import Job
from ...model import deployments
from ...model.deployments import (
    FAILED,
    RUNNING,
    DeployedGroup,
    DeployedSlot,
    Deployment,
    DeploymentEvent,
    DeploymentOn,
    is_unhealthy,
)
from ...model.health import Sign, sign_of
from ...model.slots import Change, SlotEvent
from .edits import is_same_job
from .placement import fit
from .plan import Plan
from .records import JobKey, JobVersion, Occupant, SlotKey, job_key
from .registry import Registry


def deploy(plan: Plan, registry: Registry, job: Job, counts: dict[str, int], afresh: bool) -> None:
    """Register a new version. If it has rolling updates, give the first batch its turn."""
    key, rolling = job_key(job), job.rolling_updates()
    plan.register(job, counts, afresh=afresh)
    if job.version:
        supersede(plan, registry, key, "the job has a newer version")
    if not rolling:
        return
    if not afresh:
        _judge_unjudged(plan, registry, key)
    for slot in plan.slots_of(key):
        if slot.group in rolling:
            plan.tell(slot, SlotEvent(Change.DEPLOYMENT_BEGUN, differs=bool(plan.edits.get(slot))))
    version = JobVersion(job, plan.now, deployment=Deployment())
    groups = deployed_groups(job, plan.slots_of(key))
    _tell(plan, registry, version, DeploymentEvent(DeploymentOn.REVIEW, groups))


def supersede(plan: Plan, registry: Registry, key: JobKey, why: str) -> None:
    _tell(
        plan,
        registry,
        _current(plan, registry, key),
        DeploymentEvent(DeploymentOn.SUPERSEDED, text=why),
    )


def refuse_revert(plan: Plan, registry: Registry, key: JobKey, why: str) -> None:
    _tell(
        plan,
        registry,
        _current(plan, registry, key),
        DeploymentEvent(DeploymentOn.REVERT_REFUSED, text=why),
    )


def review(plan: Plan, registry: Registry, key: JobKey, late: Collection[str] = ()) -> None:
    """`late` groups have missed their progress_deadline. Raises InputError if nothing fits."""
    version = _current(plan, registry, key)
    groups = deployed_groups(version.job, plan.slots_of(key))
    stable = [each.job for each in registry.versions_of(key).values() if each.stable]
    back_to = stable[-1].version if stable and not is_same_job(stable[-1], version.job) else None
    event = DeploymentEvent(DeploymentOn.REVIEW, groups, back_to)
    if late:
        overdue = tuple(group for group in groups if group.name in late)
        event = DeploymentEvent(DeploymentOn.PROGRESS_DEADLINE, overdue, back_to)
    _tell(plan, registry, version, event)


def review_faults(plan: Plan, registry: Registry) -> None:
    """A deployment fails in the commit that has its cause, as a later one could replace that."""
    unhealthy = (key for key, each in plan.slots.items() if each and is_unhealthy(each.slot))
    for job in dict.fromkeys(key.job for key in unhealthy):
        deployment = registry.deployment_of(job)
        groups = deployed_groups(registry.jobs[job].job, plan.slots_of(job)) if deployment else ()
        is_at_fault = any(is_unhealthy(each.slot) for group in groups for each in group.slots)
        if deployment and deployment.phase is RUNNING and is_at_fault:
            review(plan, registry, job)


def deployed_groups(job: Job, slots: Mapping[SlotKey, Occupant]) -> tuple[DeployedGroup, ...]:
    def members(name: str) -> tuple[DeployedSlot, ...]:
        theirs = ((key, each) for key, each in slots.items() if key.group == name)
        return tuple(DeployedSlot(key.number, each.slot, each.serial) for key, each in theirs)

    return tuple(
        DeployedGroup(name, rules.max_parallel, rules.auto_revert, members(name))
        for name, rules in job.rolling_updates().items()
    )


def _current(plan: Plan, registry: Registry, key: JobKey) -> JobVersion:
    """The version that is stored as the job's current one, as the plan leaves it."""
    number = registry.jobs[key].job.version
    return plan.versions.get((key, number)) or registry.versions_of(key)[number]


def _judge_unjudged(plan: Plan, registry: Registry, key: JobKey) -> None:
    version = _current(plan, registry, key)
    held = (
        plan.held.get(each.assignment.id) for each in registry.slots_of(key).values() if each.wanted
    )
    allocations = (each and each.entry.allocation for each in held)
    signs = [sign_of(each, checks_pass=True) if each else Sign.DOWN for each in allocations]
    if version.deployment is None and deployments.is_stable_unjudged(signs):
        plan.versions[key, version.job.version] = version._replace(stable=True)


def _tell(plan: Plan, registry: Registry, version: JobVersion, event: DeploymentEvent) -> None:
    if version.deployment is None:
        return
    key, job = job_key(version.job), version.job
    deployment, effects, _ = registry.deployment_table.apply(version.deployment, event)
    stable = version.stable or deployments.MarkStable() in effects
    after = version._replace(deployment=deployment, stable=stable)
    if after != registry.versions_of(key).get(job.version):
        plan.versions[key, job.version] = after
    if deployment.phase is FAILED and deployment != version.deployment:
        plan.failed.append(after)
    for effect in effects:
        if isinstance(effect, deployments.GiveTurn):
            plan.tell(SlotKey(key, effect.group, effect.number), SlotEvent(Change.WANTED))
        elif isinstance(effect, deployments.Revert):
            back = registry.versions_of(key)[effect.version].job
            back = back.model_copy(update={"version": job.version + 1})
            deploy(plan, registry, back, fit(back, plan.node)[0], afresh=False)
