"""Put every rule to a job file that has been read."""

import re

from pydantic import ValidationError

from ..job import Job
from ..source import SourceError
from .choices import check_choices
from .findings import Findings
from .later_rules import check_later_settings
from .notes import add_group_notes, add_notes
from .objections import add_objections
from .rules import faults
from .schema import Located
from .unread import Unread


def judge(api: Located, findings: Findings, *, with_needs: bool) -> Job:
    """Raises InputError with every fault, those that `findings` already has too."""
    with findings.gathering():
        check_choices(api, findings)
        add_notes(api, findings)
        check_later_settings(api, findings)
        job, unread = _modelled(api), Unread(api)
        for where, message, *needs in faults(job):
            if not unread.explains(where, needs):
                findings.fault(api.place_of(where), message)
    findings.raise_faults()
    add_objections(api, job, findings)
    add_group_notes(api, job, findings, with_needs=with_needs)
    if job.periodic and job.periodic.enabled:
        from .schedule_rules import schedule_notes

        for where, message in schedule_notes(job.periodic):
            findings.note(api.place_of(where), message)
    return job


def _modelled(api: Located) -> Job:
    # These describe one launch or one version of a job, which a file cannot choose.
    fresh = {"Version": None, "ParentID": None, "Dispatched": None, "Payload": None}
    try:
        return Job.model_validate(api | fresh)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        key = next((step for step in reversed(error["loc"]) if isinstance(step, str)), "job")
        name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower()
        complaint = error["msg"].replace("Input should", "must").replace("'", '"')
        message = "is missing" if error["type"] == "missing" else complaint
        raise SourceError(api.place_of(error["loc"]), f"{name} {message}") from None
