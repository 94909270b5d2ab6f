"""Whose health Nomad's servers wait for, and by which rules."""

from ...formats.assignment import Assignment
from ...formats.job_parts import Migrate
from ...model.cluster import awaits_health


def health_rules(assignment: Assignment) -> Migrate | None:
    """A deployment goes by `update`, and a drain by `migrate`. None if nobody awaits a verdict."""
    group = assignment.group
    rules = group.update if assignment.deployment_id else group.migrate
    is_awaited = awaits_health(
        is_service=assignment.job.type == "service", in_deployment=bool(assignment.deployment_id)
    )
    if not is_awaited or rules is None or rules.health_check == "manual":
        return None
    return rules
