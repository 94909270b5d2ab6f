"""From Prepare to SWEPT, with nothing going wrong in the agent or the keeper."""

import http.server
import os
import pwd
import resource
import signal
import threading
import time
from pathlib import Path

import pytest

from allocward.impl.keeper.journal import read_records
from allocward.model import effects as fx
from allocward.model.events import EventType, Exit, On
from support.host_bench import TASK, held_for, kill, lives, shell
from support.needs import need

pytestmark = pytest.mark.isolated


def test_the_program_runs_only_once_it_is_released(bench):
    process = bench.spawn(shell("echo ran; exec sleep 600"))
    assert os.getsid(process.pid) == process.pid
    assert b"keeper" in Path(f"/proc/{process.pid}/cmdline").read_bytes()
    assert not read_records(bench.keeper_dir / "journal")
    bench.do(fx.Release(TASK))
    bench.until(bench.host.is_idle)
    assert [event.kind for _, event in bench.events] == [On.LAUNCHED]
    assert read_records(bench.keeper_dir / "journal")["a/t"].process == process
    assert bench.wait_for_output("ran") == "ran\n"


def test_an_exit_has_its_code_and_time(bench):
    before = time.time_ns()
    ending = bench.run(shell("echo out; echo err >&2; exit 7"))
    assert ending._replace(at=None) == Exit(7)
    assert before <= ending.at <= time.time_ns()
    assert (bench.output(), bench.output(stream="stderr")) == ("out\n", "err\n")
    assert not read_records(bench.keeper_dir / "journal")


def test_a_signal_gives_128_plus_its_number(bench):
    bench.launch(["/bin/sleep", "600"])
    bench.signal("SIGNOSUCH")
    bench.signal("SIGTERM")
    assert bench.expect(On.EXITED).exit[:3] == (143, 15, False)


def test_arguments_and_variables_arrive_untouched(bench):
    words = ["a  b", "$(exit 3)", "", "'\"\\", "line\nbreak", "é☃", "*"]
    process = bench.launch([*shell("echo up; sleep 600; :"), *words], Env={"A.b": "x\ny é"})
    bench.wait_for_output("up")
    assert Path(f"/proc/{process.pid}/cmdline").read_text().split("\0")[3:-1] == words
    assert "A.b=x\ny é" in Path(f"/proc/{process.pid}/environ").read_text().split("\0")
    assert Path(f"/proc/{process.pid}/cwd").resolve() == bench.task_dir().resolve()


def test_a_task_inherits_no_signal_state_descriptor_or_raised_limit(closed_bench):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (300, hard))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
    closed_bench.open()
    pid = closed_bench.launch(["/bin/sleep", "600"]).pid
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    status = {name: value for name, _, value in (line.partition(":") for line in lines)}
    assert int(status["SigIgn"], 16) == int(status["SigBlk"], 16) == 0
    closed_bench.until(lambda: sorted(os.listdir(f"/proc/{pid}/fd")) == ["0", "1", "2"])
    assert resource.prlimit(pid, resource.RLIMIT_NOFILE) == (300, hard)
    assert resource.prlimit(closed_bench.keeper(), resource.RLIMIT_NOFILE)[0] > 300


def test_a_missing_program_cannot_be_retried(bench):
    bench.prepare(["/no/such/program"])
    bench.do(fx.Spawn(TASK))
    notice = bench.expect(On.START_FAILED).notice
    assert (notice.type, notice.recoverable) == (EventType.DRIVER_FAILURE, False)


def test_a_failed_exec_says_why_and_is_no_exit(bench, tmp_path):
    program = tmp_path / "garbage"
    program.write_bytes(b"\0\0\0\0")
    program.chmod(0o755)
    process = bench.spawn([str(program)])
    bench.do(fx.Release(TASK))
    notice = bench.expect(On.START_FAILED).notice
    assert notice.message.endswith(f"{program}: exec format error")
    assert not notice.recoverable
    bench.until(lambda: not lives(process.pid))
    bench.reopen()
    assert bench.probe().notice == notice


def test_a_child_killed_at_its_gate_never_ran(bench):
    kill(bench.spawn(shell("echo ran")).pid)
    bench.do(fx.Release(TASK))
    assert bench.expect(On.EXITED).exit == Exit(ran=False)
    bench.sweep()
    assert bench.output() == ""


@pytest.mark.parametrize("turns", range(4))
def test_a_sweep_silences_a_spawn_in_flight(bench, turns):
    bench.prepare(shell("echo ran"))
    bench.do(fx.Spawn(TASK))
    for _ in range(turns):
        bench.idle(0)

    def sweep():  # In one turn of the loop, or the spawn could be answered between the two.
        bench.events.clear()
        bench.host.perform(bench.held["a"], fx.Sweep(TASK, process=None))

    bench.call(sweep)
    bench.expect(On.SWEPT)
    bench.idle(0.02)
    assert not bench.events
    assert bench.other_processes() == []
    assert (bench.output(), bench.cgroups()) == ("", [])


def test_a_sweep_cancels_a_download(bench):
    asked = threading.Event()

    class Endless(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            asked.set()
            try:
                while self.wfile.write(bytes(1 << 16)):
                    time.sleep(0.005)
            except OSError:
                pass

    server = http.server.HTTPServer(("127.0.0.1", 0), Endless)
    threading.Thread(target=server.handle_request, daemon=True).start()
    artifact = {"GetterSource": f"http://127.0.0.1:{server.server_port}/file"}
    bench.held["a"] = held_for("a", ["/bin/true"], Artifacts=[artifact])
    bench.do(fx.Prepare(TASK))
    bench.until(asked.is_set)
    bench.sweep()
    bench.idle(0.02)
    assert not bench.events


def test_runs_leave_no_descriptor_open(bench):
    def open_descriptors():
        pids = os.getpid(), bench.keeper(), bench.forker()
        return [len(os.listdir(f"/proc/{pid}/fd")) for pid in pids]

    bench.run(["/bin/true"])  # by when the forker has read its modules
    before = open_descriptors()
    for _ in range(5):
        bench.run(shell("echo x"), Resources={"MemoryMB": 50})
    assert open_descriptors() == before


def test_many_tasks_start_together(bench):
    allocs = [f"a{number}" for number in range(120)]
    bench.held = {alloc: held_for(alloc, shell(f"echo {alloc}")) for alloc in allocs}
    steps = (fx.Prepare, On.PREPARED), (fx.Spawn, On.SPAWNED), (fx.Release, On.LAUNCHED)
    for act, answer in steps:
        for alloc in allocs:
            bench.host.perform(bench.held[alloc], act(TASK))
        bench.call(bench.host.flush)
        for alloc in allocs:
            bench.expect(answer, alloc)
    for alloc in allocs:
        assert bench.expect(On.EXITED, alloc).exit.code == 0
        assert bench.wait_for_output("\n", alloc) == f"{alloc}\n"


def test_a_task_runs_as_its_user(bench):
    everyone = int(Path("/proc/self/uid_map").read_text().split()[2]) > 65534
    need(everyone, "real root")
    for directory in bench.data_dir.parents:
        if "pytest-" in str(directory):  # pytest's own, of which xdist makes one more
            directory.chmod(directory.stat().st_mode | 0o011)
    assert bench.run(shell("id -u >/dev/stdout; id -G"), User="nobody").code == 0
    nobody = pwd.getpwnam("nobody")
    assert bench.output().split() == [str(nobody.pw_uid), str(nobody.pw_gid)]


def test_usage_counts_cpu_and_memory(bench):
    bench.launch(
        shell("x=$(head -c 20000000 /dev/zero | tr '\\0' x); echo up; while :; do :; done")
    )
    bench.wait_for_output("up")
    first = bench.host.usage("a")[TASK]
    assert first.memory_bytes > 20_000_000
    bench.until(lambda: bench.host.usage("a")[TASK].cpu_percent > 0)
    assert bench.host.usage("unknown") == {}


@pytest.mark.parametrize("alloc", ["a", "..", "../keeper", ""])
def test_remove_deletes_the_allocation_and_nothing_else(bench, alloc):
    bench.run(["/bin/true"], alloc)
    assert len(os.listdir(bench.data_dir / "alloc")) == 1
    for _ in range(2):
        bench.do(fx.Remove(), alloc)
        bench.expect(On.REMOVED, alloc)
    assert os.listdir(bench.data_dir / "alloc") == []
    assert bench.keeper()


def test_the_keeper_needs_only_the_standard_library(bench):
    mapped = Path(f"/proc/{bench.keeper()}/maps").read_text()
    arguments = Path(f"/proc/{bench.keeper()}/cmdline").read_text().split("\0")
    assert arguments[1:3] == ["-I", "-S"]
    assert "site-packages" not in mapped
    assert os.getsid(bench.keeper()) == bench.keeper()
