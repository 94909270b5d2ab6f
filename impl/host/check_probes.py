"""One http or tcp check, bounded in time and in what it reads."""

import asyncio
import errno
import os
import ssl
from typing import NamedTuple
from urllib.parse import urljoin

from ...formats.job_parts import SECOND
from ..prepare.services import ResolvedCheck

DEFAULT_TIMEOUT = 10.0
MAX_OUTPUT = 3 << 10

_AGENT_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS)


class CheckOutcome(NamedTuple):
    passed: bool
    output: str
    code: int = 0


async def probe(target: ResolvedCheck) -> CheckOutcome | None:
    """None if the agent lacked the means to ask, which says nothing of the service."""
    if target.fault:
        return CheckOutcome(False, target.fault)
    attempt = _Attempt(target)
    try:
        return await attempt.run()
    except (RuntimeError, ImportError, MemoryError):  # No thread for a look-up, or no library.
        return None
    except TimeoutError:
        cause = f"no answer within {attempt.timeout:g}s"
    except (ValueError, OverflowError) as error:
        cause = str(error)
    except OSError as error:
        is_of_system = not isinstance(error, ssl.SSLError) and (error.errno or 0) > 0
        if (is_of_system and error.errno in _AGENT_SHORTAGES) or _lacks_descriptors():
            return None
        cause = os.strerror(error.errno or 0) if is_of_system else str(error) or "connection lost"
    return CheckOutcome(False, f"{attempt.where}: {cause}"[:MAX_OUTPUT])


def _lacks_descriptors() -> bool:
    """The resolver reports that as an unknown name, and asyncio as several errors in one."""
    try:
        os.close(os.open("/", os.O_PATH))
    except OSError as error:
        return error.errno in _AGENT_SHORTAGES
    return False


class _Attempt:
    def __init__(self, target: ResolvedCheck) -> None:
        self._target, self._check = target, target.check
        host = f"[{target.address}]" if ":" in target.address else target.address
        self.where = f"{host}:{target.port}"  # It follows the redirects.
        self.timeout = target.check.timeout / SECOND or DEFAULT_TIMEOUT

    async def run(self) -> CheckOutcome:
        # Python remembers a codec that once failed to load, and every host name needs this one.
        import encodings.idna  # noqa: F401

        if self._check.type == "http":
            return await self._http()
        if self._check.type != "tcp":
            return CheckOutcome(False, f"checks of type {self._check.type!r} are not supported")
        async with asyncio.timeout(self.timeout):
            _, writer = await asyncio.open_connection(self._target.address, self._target.port)
        writer.transport.abort()
        return CheckOutcome(True, "tcp ok")

    async def _http(self) -> CheckOutcome:
        """Passes below status 400.

        Nomad cannot send a check's body twice, even an empty one, so it follows no 307 or 308.
        """
        from ..prepare import http_rules as rules
        from .check_http import answer_to

        check = self._check
        url = urljoin(f"{check.protocol.lower()}://{self.where}/", rules.escaped(check.path))
        headers = rules.in_title_case(check.header)
        request = rules.Request(url, headers, check.method.upper() or "GET", check.body.encode())
        request = request._replace(host=request.header("Host"))
        deadline = asyncio.get_running_loop().time() + self.timeout
        async with asyncio.timeout_at(deadline) as limit:
            for _ in range(rules.MAX_REDIRECTS):
                async with answer_to(request, check) as answer:
                    if answer.code not in rules.REDIRECTS_TO_GET or not answer.location:
                        limit.reschedule(None)  # A late body does not undo the status.
                        passed = answer.code < 400
                        text = "" if answer.code == 200 else await answer.text(MAX_OUTPUT, deadline)
                        return CheckOutcome(
                            passed, text or ("http ok" if passed else ""), answer.code
                        )
                request = request.redirected(answer.location)
                self.where = rules.authority_of(request.url) or self.where
        raise ValueError(f"stopped after {rules.MAX_REDIRECTS} redirects")
