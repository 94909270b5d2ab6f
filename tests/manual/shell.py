"""One bash for a page, so that `cd`, `&` and `$!` work as they do for its reader."""

import re
import subprocess
import time

from allocward.impl.control import lock
from support.supervised import PATIENCE

# These change nothing, and a reader would repeat them until the job has got that far.
_LOOKS = re.compile(r"allocward (status|alloc (logs|checks))|nomad (node|job) status|curl |ps ")


class Shell:
    def __init__(self, folder, node):
        self._node, self._folder, self._count = node, node.folder, 0
        self._bash = subprocess.Popen(
            ["bash", "-o", "pipefail"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=folder,
            env=node.env,
            text=True,
        )
        self._type("set -m")  # Or a command in the background would ignore Ctrl-C.

    def run(self, command):
        """It must exit with its status, and print what the page shows."""
        text = f"{command.text.removeprefix('sudo ')} {command.smaller}".strip()
        self._count += 1
        file = self._folder / f"output-{self._count}"
        file.touch()
        redirect = f"</dev/null >{file} 2>&1"

        def is_as_shown(status):
            return status == command.status and command.shows(file.read_text())

        if text.endswith("&"):
            status = self._type(f"{text.removesuffix('&')} {redirect} &")
            assert _soon(lambda: lock.announced(str(self._node.data_dir))), file.read_text()
        elif "until Ctrl-C" in command.comment:
            self._type(f"{text} {redirect} &")
            _soon(lambda: command.shows(file.read_text()))
            status = self._type("kill -INT $!; wait $!")
        else:
            status = self._type(line := f"{{ {text}; }} {redirect}")
            if _LOOKS.match(text) and not is_as_shown(status):
                status = command.status if _soon(lambda: is_as_shown(self._type(line))) else status
        printed = file.read_text()
        assert is_as_shown(status), f"`{text}` exited {status}, and printed:\n{printed}"
        assert "Traceback" not in printed, printed

    def close(self):
        self._bash.communicate("kill $(jobs -p) 2>/dev/null; wait\n", timeout=PATIENCE)

    def _type(self, line):
        print(line, "echo $?", sep="\n", file=self._bash.stdin, flush=True)
        return int(self._bash.stdout.readline())


def _soon(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True
