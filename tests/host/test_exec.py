"""The `exec` driver, `cores` and an allocation's network, on real processes."""

import asyncio
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from allocward.formats.node_offers import ExecOptions, HostVolume, NodeOffers
from allocward.impl.keeper.forker import MAX_MESSAGE_BYTES
from allocward.impl.linux.cgroup_layout import own_cpuset_v1
from allocward.impl.network.records import NetworkRecord, save_network
from allocward.impl.prepare.removal import remove_alloc_dir
from allocward.model import effects as fx
from allocward.model.events import On
from allocward.properties.lab.namespaces import is_real_root
from support.host_bench import TASK, held_for, lives, shell
from support.needs import need

pytestmark = pytest.mark.isolated

DEFAULT_CAPABILITIES = "00000000a80405fb"
ON_CUE = "echo up; until [ -e /local/cue ]; do sleep 0.01; done"


@pytest.fixture(autouse=True)
def shared_mounts():
    """As under systemd, so that a mount that could reach the agent's namespace does."""
    need(is_real_root(), "root")
    subprocess.run(["mount", "--make-rshared", "/"], check=True)


def said(bench, script, alloc="a", **task):
    """The lines that a script prints, which must succeed."""
    before = len(bench.output(alloc)) if alloc in bench.held else 0
    ending = bench.run(shell(f"set -e; {script}"), alloc, **{"Driver": "exec"} | task)
    assert ending.code == 0, bench.output(alloc, "stderr")
    return bench.output(alloc)[before:].splitlines()


def refusal(bench, argv=("true",), **task):
    bench.held["a"] = held_for("a", argv, Driver="exec", **task)
    for act in (fx.Prepare, fx.Spawn, fx.Release):
        bench.do(act(TASK))
        bench.until(lambda: bench.events)
        event = bench.events.pop()[1]
        if event.kind is On.START_FAILED:
            bench.sweep()
            return event.notice.message
    pytest.fail("the task was launched")


def offer(bench, **offers):
    bench.offers = NodeOffers(**offers)
    bench.reopen()


def mounting(*mounts):
    keys = ("Volume", "Destination", "ReadOnly", "PropagationMode")
    volumes = {name: {"Name": name, "Type": "host", "Source": name} for name, *_ in mounts}
    listed = [dict(zip(keys, mount, strict=False)) for mount in mounts]
    return {"group": {"Volumes": volumes}, "VolumeMounts": listed}


def fails(*commands):
    return "; ".join(f"if ({command}) 2>/dev/null; then exit 9; fi" for command in commands)


def namespaces(pid):
    return {kind: os.readlink(f"/proc/{pid}/ns/{kind}") for kind in ("pid", "ipc", "mnt", "net")}


def differing(pid):
    return {kind for kind, name in namespaces(pid).items() if name != namespaces("self")[kind]}


def mounts():
    return Path("/proc/self/mountinfo").read_text()


@pytest.fixture
def volume(bench, tmp_path):
    path = tmp_path / "volume"
    path.mkdir()
    (path / "kept").write_text("data\n")
    offer(bench, host_volumes={"v": HostVolume(str(path)), "ro": HostVolume(str(path), True)})
    return path


def read_only(pid):
    lines = map(str.split, Path(f"/proc/{pid}/mountinfo").read_text().splitlines())
    return {fields[4] for fields in lines if fields[5].startswith("ro")}


def test_what_a_task_sees(bench):
    before = mounts()
    system = {"bin", "etc", "lib", "lib32", "lib64", "sbin", "usr"} & set(os.listdir("/"))
    own = {"alloc", "dev", "local", "private", "proc", "secrets", "sys", "tmp"}
    script = f"""
        echo $$ $(id -un) $(pwd) $NOMAD_TASK_DIR; echo /proc/[0-9]*; echo $(ls /); echo $(ls /dev)
        grep CapEff /proc/self/status >/dev/stdout
        echo mine >/local/f; echo ours >/alloc/data/f; touch /tmp/f /secrets/f /dev/shm/f
        head -c1 /dev/urandom >/dev/null; test ! -s /proc/kcore
        for place in /local /alloc /dev; do mknod $place/made c 1 5; done
        {fails(*(f"head -c1 {place}/made" for place in ("/local", "/alloc", "/dev")))}
        {fails("touch /alloc/logs/f", "mv /alloc/logs /alloc/l")}
    """
    who, processes, root, dev, capabilities = said(bench, script)
    assert (who, processes) == ("1 nobody / /local", "/proc/1")
    assert set(root.split()) - {"run"} == own | system
    assert {"null", "ptmx", "pts", "shm", "stdout", "urandom"} < set(dev.split())
    assert capabilities == f"CapEff:\t{DEFAULT_CAPABILITIES}"
    assert (bench.task_dir() / "local/f").read_text() == "mine\n"
    assert (bench.task_dir() / "../alloc/data/f").read_text() == "ours\n"
    pid = bench.launch(["sleep", "600"], Driver="exec").pid
    assert {f"/{name}" for name in (*system, "sys", "proc/sys", "dev/null")} <= read_only(pid)
    assert os.statvfs(f"/proc/{pid}/fd/0").f_flag & os.ST_RDONLY
    bench.until(lambda: sorted(os.listdir(f"/proc/{pid}/fd")) == ["0", "1", "2"])
    assert (list((bench.task_dir() / "usr").iterdir()), mounts()) == ([], before)


@pytest.mark.parametrize("env", [{}, {"TOO_LARGE_FOR_THE_FORKER": "x" * MAX_MESSAGE_BYTES}])
def test_it_is_the_keepers_child_and_ignores_what_it_does_not_handle(bench, env):
    before = mounts()
    script = "trap 'echo got' HUP; setsid sleep 600 & echo up; while :; do wait; done"
    pid = bench.launch(shell(script), Driver="exec", Env=env).pid
    bench.wait_for_output("up")
    assert f"\nPPid:\t{bench.keeper()}\n" in Path(f"/proc/{pid}/status").read_text()
    assert (differing(pid), mounts()) == ({"pid", "ipc", "mnt"}, before)
    bench.signal("SIGTERM")
    bench.signal("SIGHUP")
    bench.wait_for_output("got")
    bench.signal("SIGKILL")
    assert bench.expect(On.EXITED).exit[:3] == (137, 9, False)
    assert bench.other_processes() == []


def test_the_options_of_config(bench):
    config = {"pid_mode": "host", "ipc_mode": "host", "work_dir": "${NOMAD_ALLOC_DIR}/data"}
    pid = bench.launch(["sleep", "600"], "b", Driver="exec", config=config).pid
    assert (differing(pid), os.readlink(f"/proc/{pid}/cwd")) == ({"mnt"}, "/alloc/data")
    show = "id -u; grep -E 'Cap(Eff|Bnd)' /proc/self/status | cut -f2"
    assert said(bench, show, User="root") == ["0", *[DEFAULT_CAPABILITIES] * 2]
    only_raw = {"cap_drop": ["ALL"], "cap_add": ["CAP_NET_RAW"]}
    assert "allow_caps for exec would have to include net_raw" in refusal(bench, config=only_raw)
    offer(bench, exec=ExecOptions(allow_caps=frozenset({"all"})))
    assert said(bench, show, config=only_raw)[1:] == [f"{1 << 13:016x}"] * 2


def test_its_files_are_found_in_its_root(bench):
    templates = [
        {"EmbeddedTmpl": "#!/bin/sh\ncat /etc/app.conf /alloc/a; id -un", "DestPath": "local/run"},
        {"EmbeddedTmpl": "conf\n", "DestPath": "/etc/app.conf"},
        {"EmbeddedTmpl": "shared\n", "DestPath": "/alloc/a"},
    ]
    assert bench.run(["run"], Driver="exec", Templates=templates).code == 0
    assert bench.output().split() == ["conf", "shared", "nobody"]
    assert (bench.task_dir() / "etc/app.conf").exists()
    outside = shutil.copy("/bin/true", bench.data_dir)
    assert f"find {outside}: not found in the task's root" in refusal(bench, [outside])


def test_chroot_env_replaces_the_system_paths_and_hides_the_agents_files(bench, tmp_path):
    (tmp_path / "file").write_text("shown\n")
    paths = {path: path for path in ("/bin", "/lib", "/lib64", "/usr", "/usr/bin", "/missing")}
    paths |= {str(tmp_path): "/host", str(tmp_path / "file"): "/usr/share/new/file"}
    offer(bench, exec=ExecOptions(chroot_env=paths))
    script = f"cat /host/file /usr/share/new/file; ls -A /host/data; {fails('ls /etc')}"
    assert said(bench, script) == ["shown", "shown"]


def test_volumes_are_mounted_as_asked_and_outlive_collection(bench, volume):
    (volume / "nested").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "none", volume / "nested"], check=True)
    before = mounts()
    asked = mounting(("v", "/local/v"), ("v", "mine/ro", True), ("ro", "/usr/share/app/ro"))
    written = ("/mine/ro/f", "/mine/ro/nested/f", "/usr/share/app/ro/f")
    script = f"echo new >/local/v/new; {fails(*(f'touch {path}' for path in written))}"
    assert said(bench, f"{script}; cat /usr/share/app/ro/new", **asked) == ["new"]
    remove_alloc_dir(bench.task_dir().parent)
    assert sorted(os.listdir(volume)) == ["kept", "nested", "new"]
    assert mounts() == before and not os.path.exists("/usr/share/app")


def test_mounts_propagate_only_as_asked(bench, volume):
    modes = ("private", "host-to-task", "bidirectional")
    for name in ("from-host", *modes):
        (volume / name).mkdir()
    offer(bench, host_volumes=bench.offers.host_volumes, exec=ExecOptions(frozenset({"all"})))
    script = f"{ON_CUE}; ls /*/from-host/f; for m in {' '.join(modes)}; do"
    script += " mount -n -t tmpfs none /$m/$m; done"
    asked = mounting(*(("v", mode, False, mode) for mode in modes))
    bench.launch(shell(script), Driver="exec", User="root", config={"cap_add": ["all"]}, **asked)
    subprocess.run(["mount", "-t", "tmpfs", "none", volume / "from-host"], check=True)
    (volume / "from-host/f").touch()
    (bench.task_dir() / "local/cue").touch()
    assert bench.expect(On.EXITED).exit.code == 0
    bench.sweep()
    assert bench.output().split()[1:] == [f"/{mode}/from-host/f" for mode in sorted(modes[1:])]
    assert [mode for mode in modes if (volume / mode).is_mount()] == ["bidirectional"]
    nested = mounting(("v", "/v", False, "bidirectional"), ("ro", "/v/inner"))
    assert "would appear on the host" in refusal(bench, **nested)


def test_a_link_from_an_earlier_run_redirects_no_mount(bench, volume, tmp_path):
    outside, before = tmp_path / "outside", mounts()
    outside.mkdir()
    said(bench, f"ln -s {outside} /local/link; ln -s {outside} /alloc/link")
    (volume / "link").symlink_to(outside)
    for link in ("/local/link", "/alloc/link", "/v/link"):
        for destination in (link, f"{link}/made"):
            message = refusal(bench, **mounting(("v", "/v"), ("ro", destination)))
            assert f"{link} is a symbolic link" in message
    for name in ("usr", "alloc", "proc", "dev"):
        (bench.task_dir() / name).rmdir()
        (bench.task_dir() / name).symlink_to(outside)
        assert f"/{name} is a symbolic link" in refusal(bench)
        (bench.task_dir() / name).unlink()
    assert "beneath the task's root" in refusal(bench, **mounting(("v", "/local/../..")))
    assert (os.listdir(outside), mounts()) == ([], before)


def test_an_oom_kill_is_reported(contained):
    hog = ["dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1"]
    ending = contained.run(hog, Driver="exec", Resources={"MemoryMB": 20})
    assert (ending.code, ending.oom) == (137, True)


def test_it_outlives_the_agent_and_the_keeper(bench):
    pids = [bench.launch(shell(f"{ON_CUE}; echo on; exit 7"), a, Driver="exec").pid for a in "ab"]
    bench.close()
    (bench.task_dir() / "local/cue").touch()
    bench.until(lambda: not lives(pids[0]))
    bench.open()
    assert bench.probe().exit.code == 7
    bench.adopt("b")
    bench.replace_keeper()
    (bench.task_dir("b") / "local/cue").touch()
    assert bench.expect(On.EXITED, "b").exit.code in (7, None)  # unknown before Linux 6.15
    bench.wait_for_output("up\non\n", "b")


def test_a_failed_launch_is_journaled_under_the_pid_that_the_keeper_knows(bench):
    pid = bench.spawn(["missing"], Driver="exec").pid
    bench.do(fx.Release(TASK))
    bench.expect(On.START_FAILED)
    lines = (bench.keeper_dir / "journal").read_text().split("\n")
    assert {json.loads(line[9:])["pid"] for line in lines if '"set"' in line} == {pid}


def test_without_root_it_is_refused(bench, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    message = refusal(bench)
    monkeypatch.undo()
    assert "needs an agent that runs as root" in message


def test_cores_are_a_cpuset(contained):
    need(own_cpuset_v1(), "the cpuset controller of cgroup v1")
    core = max(os.sched_getaffinity(0))
    script = "echo $NOMAD_CPU_CORES; taskset -c 0-63 grep Cpus_allowed_list /proc/self/status"
    for driver in ("exec", "raw_exec"):
        lines = said(contained, script, driver, Driver=driver, cores=[core])
        assert lines == [str(core), f"Cpus_allowed_list:\t{core}"]
    name = os.path.basename(contained.cgroup_home().memory)
    assert not Path(own_cpuset_v1(), name).exists()


def test_without_a_cpuset_cores_are_an_affinity(uncontained, caplog):
    core = max(os.sched_getaffinity(0))
    pid = uncontained.launch(["sleep", "600"], "b", Driver="exec", cores=[core]).pid
    assert os.sched_getaffinity(pid) == {core} and "gets no cpuset" in caplog.text
    assert "cannot use the cores [4000]" in refusal(uncontained, cores=[4000])


def test_tasks_join_the_allocations_network(bench, tmp_path):
    namespace = tmp_path / "namespace"
    namespace.touch()
    subprocess.run(["unshare", f"--net={namespace}", "true"], check=True)
    record = NetworkRecord(str(namespace), "", "", address="192.0.2.2")
    save_network(bench.task_dir().parent, record)
    bench.host.runs.mend_network = lambda _: asyncio.sleep(0)
    dns = {"Servers": ["192.0.2.53"], "Searches": ["a.test", "b.test"], "Options": ["ndots:2"]}
    group = {"Networks": [{"Mode": "bridge", "DNS": dns}]}
    joined, show = f"net:[{namespace.stat().st_ino}]", "readlink /proc/self/ns/net"
    assert said(bench, show, Driver="raw_exec", group=group) == [joined]
    resolver = ["nameserver 192.0.2.53", "search a.test b.test", "options ndots:2"]
    assert said(bench, f"{show}; cat /etc/resolv.conf", group=group) == [joined, *resolver]
    subprocess.run(["umount", namespace], check=True)
    assert "cannot join the allocation's network" in refusal(bench, group=group)
