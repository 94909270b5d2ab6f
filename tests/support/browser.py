"""Headless Chromium, driven over the DevTools protocol on a pipe. It opens no port."""

import base64
import json
import os
import select
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager

from support.needs import need

PATIENCE = 120
BETWEEN_DOWNLOADS = 0.11  # Chromium silently drops a page's eleventh download within a second.
FLAGS = (
    *("--headless", "--no-sandbox", "--disable-gpu", "--no-first-run", "--no-proxy-server"),
    *("--disable-background-networking", "--disable-component-update", "--hide-scrollbars"),
    *("--host-resolver-rules=MAP * ~NOTFOUND", "--disable-lcd-text", "--remote-debugging-pipe"),
)
KEY_CODES = {
    "Tab": 9,
    "Enter": 13,
    "ArrowLeft": 37,
    "ArrowUp": 38,
    "ArrowRight": 39,
    "ArrowDown": 40,
}


@contextmanager
def chromium(folder):
    """One tab. Its profile and its downloads go in `folder`."""
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    need(program, "Chromium on PATH")
    # Chromium reads descriptor 3 and writes 4, which only a shell can arrange simply.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", program, *FLAGS]
    with subprocess.Popen(
        [*command, f"--user-data-dir={folder / 'profile'}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    ) as process:
        try:
            yield Tab(process, folder)
        finally:
            process.stdin.close()  # Chromium then ends, and removes its temporary files.
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)


class Tab:
    def __init__(self, process, folder):
        self._process, self._folder = process, folder
        self._unread, self._calls, self._session, self._events = b"", 0, {}, []
        self.call(
            "Browser.setDownloadBehavior",
            behavior="allowAndName",
            downloadPath=str(folder),
            eventsEnabled=True,
        )
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)

    def call(self, method, **params):
        self._calls += 1
        message = {"id": self._calls, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        while (answer := self._receive()).get("id") != self._calls:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def open(self, path, fragment="", width=1400, height=900, scheme="light"):
        self.call("Page.navigate", url="about:blank")
        self.until("location.href === 'about:blank' && document.readyState === 'complete'")
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )
        self.call(
            "Emulation.setEmulatedMedia",
            features=[{"name": "prefers-color-scheme", "value": scheme}],
        )
        self._events.clear()
        self.call("Page.navigate", url=path.as_uri() + fragment)
        self.until("location.protocol === 'file:' && document.readyState === 'complete'")

    def value(self, expression):
        answer = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def until(self, expression):
        deadline = time.monotonic() + PATIENCE
        while not self.value(f"Boolean({expression})"):
            assert time.monotonic() < deadline, f"never true: {expression}"
            time.sleep(0.01)

    def each(self, selector, what="each.textContent"):
        return self.value(
            f"[...document.querySelectorAll({json.dumps(selector)})].map((each) => {what})"
        )

    def texts(self, selector):
        """Of the elements that can be seen."""
        return [
            text
            for text in self.each(selector, "each.checkVisibility() ? each.textContent : null")
            if text is not None
        ]

    def click(self, selector):
        """With the mouse, so it fails on an element that is hidden or covered."""
        spot = "(each.scrollIntoView({block: 'center'}), each.getBoundingClientRect().toJSON())"
        [box] = self.each(selector, spot)
        assert box["width"], f"{selector} is hidden"
        x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", clickCount=1)

    def press(self, *keys):
        for key in keys:
            text = "\r" if key == "Enter" else key * (len(key) == 1)
            code = KEY_CODES.get(key) or ord(key.upper()) * key.isalpha()
            for kind in ("keyDown", "keyUp"):
                self.call(
                    "Input.dispatchKeyEvent",
                    type=kind,
                    key=key,
                    text=text,
                    windowsVirtualKeyCode=code,
                )

    def download(self, selector):
        """The file that a click saves."""
        time.sleep(BETWEEN_DOWNLOADS)
        seen = len(self._events)
        self.click(selector)
        while True:
            for progress in self._of_kind("Browser.downloadProgress", seen):
                if progress["state"] == "completed":
                    return self._folder / progress["guid"]
            self._receive()

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])

    @property
    def overflows(self):
        return self.value(
            "document.documentElement.scrollWidth > document.documentElement.clientWidth"
        )

    @property
    def requests(self):
        """Since the page was opened, its own included."""
        return [each["request"]["url"] for each in self._of_kind("Network.requestWillBeSent")]

    @property
    def errors(self):
        """Exceptions, and whatever the page's Content-Security-Policy has refused."""
        logged = [
            each for each in self._of_kind("Log.entryAdded") if each["entry"]["level"] == "error"
        ]
        return logged + self._of_kind("Runtime.exceptionThrown")

    def _of_kind(self, method, since=0):
        return [event["params"] for event in self._events[since:] if event["method"] == method]

    def _receive(self):
        pipe = self._process.stdout
        while b"\0" not in self._unread:
            assert select.select([pipe], [], [], PATIENCE)[0], "Chromium does not answer"
            more = pipe.read(1 << 16)
            assert more, "Chromium has ended"
            self._unread += more
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message:
            self._events.append(message)
        return message
