"""A steady stream of requests to a page that shows a release and a counter."""

import contextlib
import http.client
import itertools
import re
import threading
import time
from typing import NamedTuple

from support.supervised import until

PAGE = re.compile(r"200 v=(\S+) idx=(\d+) hits=:(\d+)\n")


def get(port):
    """The status and the body, or the error."""
    try:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as link:
            link.request("GET", "/")
            response = link.getresponse()
            return f"{response.status} {response.read().decode()}"
    except (OSError, http.client.HTTPException) as error:
        return repr(error)


class Request(NamedTuple):
    began: float
    ended: float
    answer: str


class Traffic:
    """One request follows another, so the counter's values come in order."""

    def __init__(self, port):
        self._port, self._requests, self._outages = port, [], []
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._send, daemon=True)
        self._thread.start()

    def _send(self):
        while not self._over.wait(0.04):
            began, answer = time.time(), get(self._port)
            self._requests.append(Request(began, time.time(), answer))

    def close(self):
        self._over.set()
        self._thread.join()

    @contextlib.contextmanager
    def may_fail(self):
        began = time.time()
        yield
        self._outages.append((began, time.time()))

    def pages(self, since=0):
        return [page for each in self._requests[since:] if (page := PAGE.fullmatch(each.answer))]

    def await_served_by(self, version, count):
        """Until that many instances of the version, and no other, share ten new requests."""
        since, wanted = len(self._requests), {(version, str(index)) for index in range(count)}

        def is_served():
            last = self.pages(since)[-10:]
            return len(last) == 10 and {page.group(1, 2) for page in last} == wanted

        until(is_served, f"answers from {count} instances of version {version}")
        self.check()

    def check(self):
        failed = [
            each
            for each in self._requests
            if not PAGE.fullmatch(each.answer)
            and not any(each.ended >= a and each.began <= b for a, b in self._outages)
        ]
        assert not failed, (len(failed), failed[0], failed[-1], self._outages)
        hits = [int(page[3]) for page in self.pages()]
        assert not [(a, b) for a, b in itertools.pairwise(hits) if b <= a], "the counter went back"
