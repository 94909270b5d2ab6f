"""Read a job file, in HCL2 or the API's JSON, and refuse what cannot run as it is meant to."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from .errors import InputError
from .jobspec.findings import Findings
from .jobspec.schema import Located
from .source import read_source

if TYPE_CHECKING:
    from .job import Job

MAX_JOB_BYTES = 4 * 1024 * 1024  # as JSON, with all that `file()` and loops have added


class JobFile(NamedTuple):
    job: "Job"
    notes: tuple[str, ...]  # each starts with its file and line
    api: dict[str, Any]  # as `nomad job run -output` gives it: what is not stated is null


def load_job(
    path: Path | str,
    variables: Mapping[str, str] | None = None,
    var_files: Sequence[Path] = (),
    environ: Mapping[str, str] | None = None,
    *,
    with_needs: bool = True,
) -> JobFile:
    """Raises InputError, with the file and line of each fault. The path `-` is standard input."""
    findings = Findings()
    api = read_job(Path(path), variables or {}, var_files, environ or {}, findings)
    return judged(api, findings, with_needs=with_needs)


def judged(api: Located, findings: Findings, *, with_needs: bool) -> JobFile:
    """`with_needs` also notes what an agent would have to offer or allow."""
    from .jobspec.judge import judge  # The job's model takes longer to import than all the rest.

    return JobFile(judge(api, findings, with_needs=with_needs), findings.notes(), api)


def read_job(
    path: Path,
    variables: Mapping[str, str],
    var_files: Sequence[Path],
    environ: Mapping[str, str],
    findings: Findings,
) -> Located:
    """Only read the file, without judging the job."""
    source = read_source(path)
    with findings.gathering(), _within_limits(source.name):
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
        if len(json.dumps(api, ensure_ascii=False).encode()) > MAX_JOB_BYTES:
            raise InputError(f"{source.name}: the job grows beyond {MAX_JOB_BYTES >> 20} MiB")
    return api


@contextmanager
def _within_limits(name: str) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise InputError(f"{name}: a value is nested too deeply") from None
    except UnicodeEncodeError:
        raise InputError(f"{name}: a string is not valid Unicode") from None


def _is_json(text: str) -> bool:
    """Also beneath comments, so that the error is about those and not about HCL."""
    lines = (line.strip() for line in text.split("\n"))
    code = (line for line in lines if line and not line.startswith(("#", "//")))
    return next(code, "").startswith("{")
