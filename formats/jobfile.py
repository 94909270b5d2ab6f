"""Read a job file, in HCL2 or the API's JSON, and refuse what cannot run as it is meant to."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from .errors import InputError
from .job import Job
from .jobspec.choices import check_choices
from .jobspec.findings import Findings
from .jobspec.later_rules import check_later_settings
from .jobspec.notes import add_group_notes, add_notes
from .jobspec.objections import add_objections
from .jobspec.rules import faults
from .jobspec.schema import Located
from .jobspec.unread import Unread
from .source import SourceError, read_source

MAX_JOB_BYTES = 4 * 1024 * 1024  # as JSON, with all that `file()` and loops have added


@dataclass(frozen=True, slots=True)
class JobFile:
    job: Job
    notes: tuple[str, ...]  # each starts with its file and line
    api: dict[str, Any]  # as `nomad job run -output` gives it: what is not stated is null


def load_job(
    path: Path | str,
    variables: Mapping[str, str] | None = None,
    var_files: Sequence[Path] = (),
    environ: Mapping[str, str] | None = None,
    *,
    with_needs: bool = True,  # Note what an agent would have to offer or allow.
) -> JobFile:
    """Raises InputError, with the file and line of each fault. The path `-` is standard input."""
    findings = Findings()
    try:
        api = read_job(Path(path), variables or {}, var_files, environ or {}, findings)
        job = _judged(api, findings)
    except InputError as error:  # Nothing more can be read, but what was found still counts.
        findings.error(error)
        findings.raise_faults()
        raise
    findings.raise_faults()
    add_objections(api, job, findings)
    add_group_notes(api, job, findings, with_needs=with_needs)
    if job.periodic and job.periodic.enabled:
        from .jobspec.schedule_rules import schedule_notes

        for where, message in schedule_notes(job.periodic):
            findings.note(api.place_of(where), message)
    return JobFile(job, findings.notes(), api)


def read_job(
    path: Path,
    variables: Mapping[str, str],
    var_files: Sequence[Path],
    environ: Mapping[str, str],
    findings: Findings,
) -> Located:
    """Only read the file, without judging the job."""
    source = read_source(path)
    try:
        if _is_json(source.text):
            from .jobspec.from_json import job_from_json

            if variables or var_files:
                raise InputError(f"{source.name}: a job in JSON has no variables to set")
            api = job_from_json(source, findings)
        else:
            from .hcl.variables import Given
            from .jobspec.from_hcl import job_from_hcl

            given = Given(environ, [read_source(file) for file in var_files], variables)
            api = job_from_hcl(source, path.parent, given, findings)
        size = len(json.dumps(api, ensure_ascii=False).encode())
    except RecursionError:
        raise InputError(f"{source.name}: a value is nested too deeply") from None
    except UnicodeEncodeError:
        raise InputError(f"{source.name}: a string is not valid Unicode") from None
    if size > MAX_JOB_BYTES:
        raise InputError(f"{source.name}: the job grows beyond {MAX_JOB_BYTES >> 20} MiB")
    return api


def _is_json(text: str) -> bool:
    """Also beneath comments, so that the error is about those and not about HCL."""
    lines = (line.strip() for line in text.split("\n"))
    code = (line for line in lines if line and not line.startswith(("#", "//")))
    return next(code, "").startswith("{")


def _judged(api: Located, findings: Findings) -> Job:
    check_choices(api, findings)
    add_notes(api, findings)
    check_later_settings(api, findings)
    job, unread = _modelled(api), Unread(api)
    for where, message, *needs in faults(job):
        if not unread.explains(where, needs):
            findings.fault(api.place_of(where), message)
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
