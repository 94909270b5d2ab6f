"""What `alloc exec` must do, whichever command line asks and whichever driver runs the task."""

import contextlib
import os
import select
import subprocess
import termios
import time
from pathlib import Path

from support.supervised import PATIENCE, pids, until

SH = ("/bin/busybox", "sh", "-c")


def sleeping(seconds):
    return pids("/bin/busybox", "sleep", str(seconds))


class Caller:
    """`words` are `allocward alloc exec ... ALLOC`, or Nomad's."""

    def __init__(self, words, env):
        self.words, self.env = list(map(str, words)), env

    def run(self, *argv, stdin=b""):
        command = [*self.words, *argv]
        options = {"env": self.env, "capture_output": True, "timeout": PATIENCE}
        done = subprocess.run(command, input=stdin, **options)
        return done.returncode, done.stdout, done.stderr

    def output(self, script):
        code, output, errors = self.run(*SH, script)
        assert (code, errors) == (0, b""), (code, output, errors)
        return output.decode()

    @contextlib.contextmanager
    def started(self, script, **streams):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
        with subprocess.Popen([*self.words, *SH, script], env=self.env, **streams) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextlib.contextmanager
    def at_terminal(self, script):
        master, terminal = os.openpty()
        termios.tcsetwinsize(master, (31, 97))
        command = ["setsid", "--ctty", *self.words, *SH, script]
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
        with subprocess.Popen(command, env=self.env, **streams) as process:
            try:
                yield process, master
            finally:
                process.kill()
                os.close(master)
                os.close(terminal)


def expect(master, text):
    shown = b""
    while text not in shown:
        assert select.select([master], [], [], PATIENCE)[0], shown
        shown += os.read(master, 1)
    return shown


def passes_streams_and_status(caller):
    data = bytes(range(256)) * 4096
    done = caller.run(*SH, "busybox cat; echo last >&2; exit 7", stdin=data)
    assert done == (7, data, b"last\n")
    assert caller.run(*SH, "busybox kill -9 $$")[0] == 137
    words = ("-ta", "--", "-e", "$HOME; é", "")
    assert caller.run("/bin/busybox", "printf", "<%s>", *words)[1].decode() == "".join(
        f"<{word}>" for word in words
    )
    code, output, errors = caller.run("no-such-program")
    assert code in (126, 127) and b"no-such-program" in output + errors


def gives_a_terminal(caller, is_sized_late):
    """Docker before 23.0 takes a size only once the command runs."""
    script = f"""unset LINES COLUMNS
        sized() {{ until [ "$(busybox stty size)" = "$1" ]; do busybox sleep 0.05; done; }}
        {"sized '31 97'" if is_sized_late else ""}
        busybox stty size; busybox tty; read line; echo "got $line"; sized '40 120'
        trap 'exit 9' INT; echo resized; while :; do busybox sleep 0.05; done"""
    with caller.at_terminal(script) as (process, master):
        assert b"31 97" in expect(master, b"/dev/pts/")
        os.write(master, b"~~it\r")
        expect(master, b"got ~it")
        termios.tcsetwinsize(master, (40, 120))
        expect(master, b"resized")
        os.write(master, b"\x03")
        assert process.wait(PATIENCE) == 9
        assert termios.tcgetattr(master)[3] & termios.ECHO, "the terminal is as it was"


def is_where_the_task_is(caller, task_pid):
    def facts(pid):
        folder = Path(f"/proc/{pid}")
        kept = ("Uid", "Gid", "Groups", "Cap", "Umask", "Cpus_allowed")
        status = (folder / "status").read_text().splitlines()
        variables = (folder / "environ").read_bytes().split(b"\0")
        return (
            [line for line in status if line.startswith(kept)],
            {kind: os.readlink(folder / "ns" / kind) for kind in ("mnt", "pid", "ipc", "net")},
            (folder / "cgroup").read_text(),
            [(folder / name).stat().st_ino for name in ("cwd", "root")],
            sorted(variables),
        )

    with caller.started("exec /bin/busybox sleep 7001"):
        [pid] = until(lambda: sleeping(7001))
        ours, its = facts(pid), facts(task_pid)
        assert ours == its, (ours, its)
        assert sorted(os.listdir(f"/proc/{pid}/fd")) == ["0", "1", "2"]
    until(lambda: not sleeping(7001), "the command to end with its caller")


def ends_with_its_caller(caller):
    """Though it ignores a hangup, has a child, and has left input unread."""
    script = "trap '' HUP; /bin/busybox sleep 7002 & exec /bin/busybox sleep 7002"
    with open("/dev/zero") as endless, caller.started(script, stdin=endless):
        until(lambda: len(sleeping(7002)) == 2)
    until(lambda: not sleeping(7002), "the command to end with its caller")
    with open("/dev/zero") as endless, caller.started("exec /bin/busybox cat - 7", stdin=endless):
        [pid] = until(lambda: pids("/bin/busybox", "cat", "-", "7"))
        until(lambda: _is_held_up(pid), "output that nobody reads to hold the command up")
    until(lambda: not pids("/bin/busybox", "cat", "-", "7"), "it to end with both ways full")


def _is_held_up(pid):
    before = Path(f"/proc/{pid}/io").read_text()
    time.sleep(0.3)
    return Path(f"/proc/{pid}/io").read_text() == before


def works_in_every_way(caller, task_pid, is_sized_late=False):
    passes_streams_and_status(caller)
    gives_a_terminal(caller, is_sized_late)
    is_where_the_task_is(caller, task_pid)
    ends_with_its_caller(caller)
