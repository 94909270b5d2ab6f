"""`alloc fs`, `alloc checks`, and `alloc logs` without an agent."""

import json
import os
import subprocess

import pytest

from allocward.formats.errors import InputError
from allocward.impl import alloc_files
from allocward.impl.alloc_files import AllocFiles, FileReader
from support.supervised import ALLOCWARD, PATIENCE, SECOND, job, task, until


@pytest.fixture
def root(tmp_path):
    for name in ("outside/file", "a/web/local/file", "a/web/secrets/file", "a/web/private/file"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("open" if "local" in name else "closed")
    (tmp_path / "a/.prepared").mkdir()
    (tmp_path / "a/.prepared/file").write_text("closed")
    return tmp_path / "a"


def content(root, path):
    with AllocFiles(root).open(path) as file:
        return file.read().decode()


@pytest.mark.parametrize(
    ("folder", "why"),
    [
        ("../../../outside", "escapes"),
        ("{root}/../outside", "escapes"),
        ("../secrets", "secrets directory is prohibited"),
        ("{root}/web/./private", "private directory is prohibited"),
        ("../../.prepared", "no such file"),
    ],
)
def test_no_path_or_link_leads_out_or_to_secrets(root, folder, why):
    folder, files = folder.format(root=root), AllocFiles(root)
    (root / "web/local/to-folder").symlink_to(folder)
    (root / "web/local/to-file").symlink_to(f"{folder}/file")
    direct = folder.removeprefix(str(root)) if folder[0] == "/" else f"web/local/{folder}"
    for path in (f"{direct}/file", "web/local/to-folder/file", "web/local/to-file"):
        for read in (files.open, files.stat):
            with pytest.raises(InputError, match=why):
                read(path)
    for path in (direct, "web/local/to-folder"):
        with pytest.raises(InputError, match=why):
            files.entries(path)


def test_secrets_stay_closed_as_a_link(root):
    (root / "web/secrets").rename(root / "web/moved")
    (root / "web/secrets").symlink_to("moved")
    with pytest.raises(InputError, match="prohibited"):
        content(root, "web/secrets/file")


def test_links_that_stay_inside_are_followed(root):
    (root / "web/near").symlink_to("../web/local")
    (root / "web/far").symlink_to(root / "web/near/file")
    (root / "web/host").symlink_to("/etc")
    (root / "web/loop").symlink_to("loop")
    assert content(root, "/web/near/../local//file") == content(root, "web/far") == "open"
    assert [entry.name for entry in AllocFiles(root).entries("/")] == ["web"]
    for path, why in (("web/host/passwd", "escapes"), ("web/loop", "too many"), ("a\0", "NUL")):
        with pytest.raises(InputError, match=why):
            content(root, path)


@pytest.mark.parametrize("moment", range(5))
@pytest.mark.parametrize("target", ["../../outside", "secrets"])
def test_a_directory_that_becomes_a_link_at_any_moment(root, monkeypatch, moment, target):
    real_open, calls = os.open, []

    def swapping(*arguments, **options):
        if len(calls) == moment:
            (root / "web/local").rename(root / "web/was-local")
            (root / "web/local").symlink_to(target)
        calls.append(arguments)
        return real_open(*arguments, **options)

    monkeypatch.setattr(alloc_files.os, "open", swapping)
    try:
        outcome = content(root, "web/local/file")
    except InputError:
        outcome = "refused"
    assert len(calls) > moment
    assert outcome == ("refused" if moment < 3 else "open")


def test_what_is_no_plain_file_is_described_and_never_opened(root):
    os.mkfifo(root / "web/pipe", 0o600)
    files = AllocFiles(root)
    assert files.stat("web/pipe").mode == "prw-------"
    with pytest.raises(InputError, match="it is a pipe"):
        files.open("web/pipe")
    (root.parent / "outside/file").chmod(0o600)
    (root / "web/borrowed").hardlink_to(root.parent / "outside/file")
    with pytest.raises(InputError, match="has a hard link"):
        files.open("web/borrowed")


@pytest.mark.parametrize("text", ["", "\n", "a", "a\n\nb", "a\nb\n", f"{'x' * 65535}\n" * 3])
def test_the_last_lines(root, text):
    (root / "log").write_text(text)
    for count in range(5):
        with AllocFiles(root).open("log") as file:
            reader = FileReader(file)
            reader.seek_last_lines(count)
            wanted = text.splitlines(keepends=True)[-count:] if count else []
            assert b"".join(iter(reader.read, b"")).decode() == "".join(wanted)


@pytest.mark.isolated
@pytest.mark.slow
def test_files_checks_and_logs_with_an_agent_and_without(node):
    script = "seq 500 >local/n; touch local/$(printf 'a\\033b'); echo up; exec sleep 3600"
    check = {"Name": "open", "Type": "tcp", "Interval": SECOND, "Timeout": SECOND}
    service = {"Name": "web", "Provider": "nomad", "PortLabel": "http", "Checks": [check]}
    group = {"Networks": [{"DynamicPorts": [{"Label": "http"}]}], "Services": [service]}
    node.submit(job("web", task(script), group=group))
    alloc = node.wait_for("running")[0]["ID"]
    until(lambda: node.cli("alloc", "logs", "-job", "web") == "up\n")

    until(lambda: "failure" in node.cli("alloc", "checks", alloc[:8]))
    [result] = json.loads(node.cli("alloc", "checks", "-json", "-job", "web")).values()
    assert (result["Service"], result["Check"], result["Status"]) == ("web", "open", "failure")

    def fs(*words, status=0):
        return node.cli("alloc", "fs", *words, status=status)

    assert [line.split()[-1] for line in fs(alloc).splitlines()] == ["Name", "alloc/", "main/"]
    assert "1.8 KiB" in (listed := fs(alloc, "main/local")) and "a\\x1bb" in listed
    assert " 1892 " in (shown := fs("-stat", "-H", alloc, "main/local/n")) and "text/plain" in shown
    assert fs("-tail", alloc, "main/local/n").split() == [str(n) for n in range(491, 501)]
    assert fs("-tail", "-n", "1", alloc, "main/local/n") == "500\n"
    assert "prohibited" in fs(alloc, "main/secrets", status=2)

    node.crash()
    stored = {path: path.read_bytes() for path in node.data_dir.glob("state.db*")}
    assert node.cli("alloc", "logs", alloc[:8]) == node.cli("alloc", "logs", "-job", "w") == "up\n"
    assert "has no task 'db'" in node.cli("alloc", "logs", alloc, "db", status=2)
    assert "no allocation" in node.cli("alloc", "logs", "-namespace", "other", alloc, status=2)
    assert fs("-c", "3", "-job", "web", "main/local/n") == "00\n"
    assert "no agent is running" in node.cli("alloc", "checks", alloc, status=2)
    assert stored == {path: path.read_bytes() for path in node.data_dir.glob("state.db*")}

    file = node.data_dir / "alloc" / alloc / "main/local/n"
    command = [ALLOCWARD, "alloc", "fs", "-f", "-n", "1", alloc, "main/local/n"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=node.env) as follower:
        assert follower.stdout.readline() == b"500\n"
        file.write_text("anew\n")
        assert follower.stdout.readline() == b"anew\n"
        node.start().cli("job", "stop", "web")
        assert follower.wait(PATIENCE) == 0
    node.process.terminate()
    node.process.wait(PATIENCE)
    assert node.cli("alloc", "logs", "-f", alloc) == "up\n"
