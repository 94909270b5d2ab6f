"""Which job or allocation a user's word means. A namespace of None is every namespace."""

from collections.abc import Collection, Iterable

from ...formats.errors import InputError
from ..embedded.records import JobKey

NAMED_MATCHES = 5


def within(namespace: str | None, actual: str) -> bool:
    return namespace in (None, actual)


def job_exactly(name: str, namespace: str | None, jobs: Collection[JobKey]) -> JobKey:
    """A prefix will not do: once `web` is gone, stopping it again must not stop `web-db`."""
    visible = [key for key in jobs if within(namespace, key.namespace)]
    if found := sorted(key for key in visible if key.id == name):
        if len(found) > 1:
            raise InputError(
                f"there is a job {name!r} in more than one namespace: {_namespaces(found)}. "
                "Choose one with -namespace or NOMAD_NAMESPACE"
            )
        return found[0]
    missing = f"there is no job {name!r}{_where(namespace)}"
    if elsewhere := sorted(key for key in jobs if key.id == name):
        raise InputError(f"{missing}; there is one in {_namespaces(elsewhere)}")
    import difflib

    job_ids = {key.id for key in visible}
    like = matching(name, job_ids) or difflib.get_close_matches(name, list(job_ids))
    raise InputError(missing + (f"; did you mean {like[0]!r}?" if like else ""))


def matching(prefix: str, names: Collection[str]) -> list[str]:
    if prefix in names:
        return [prefix]
    return sorted(name for name in names if prefix and name.startswith(prefix))


def one(what: str, prefix: str, namespace: str | None, matches: list[str]) -> str:
    if not matches:
        raise InputError(f"no {what} matches {prefix!r}{_where(namespace)}")
    if len(matches) > 1:
        more = "\n  ..." if len(matches) > NAMED_MATCHES else ""
        named = "".join(f"\n  {match}" for match in matches[:NAMED_MATCHES])
        raise InputError(f"{prefix!r} matches more than one {what}:{named}{more}")
    return matches[0]


def _where(namespace: str | None) -> str:
    return "" if namespace is None else f' in namespace "{namespace}"'


def _namespaces(jobs: Iterable[JobKey]) -> str:
    return ", ".join(f'"{key.namespace}"' for key in jobs)
