"""A container may make device files in `alloc/logs`. Nothing reads or writes through one."""

import os
import stat

import pytest

from allocward.impl.keeper.logs import LogCollector, LogSpec, RotatedFile, open_for_task
from allocward.impl.prepare.layout import log_dir
from allocward.impl.task_logs import LogReader
from allocward.properties.lab.namespaces import is_real_root
from support.needs import need

USES = {
    "given to a task": lambda spec: open_for_task(spec, "stdout", None),
    "collected": lambda spec: LogCollector(None, print).take("key", spec),
    "written": lambda spec: RotatedFile(spec, "stdout").write(b"output"),
}


@pytest.fixture
def logs(tmp_path):
    need(is_real_root(), "root")
    log_dir(tmp_path).mkdir(parents=True)
    for name in (".t.stdout.fifo", "t.stdout.1"):
        os.mknod(log_dir(tmp_path) / name, stat.S_IFCHR | 0o600, os.stat("/dev/zero").st_rdev)
    return log_dir(tmp_path)


@pytest.mark.parametrize("use", USES)
def test_a_device_file_is_refused(logs, use):
    with pytest.raises(OSError, match=r"is not a (plain file|FIFO)"):
        USES[use](LogSpec(str(logs), "t", 2, 1 << 20))


def test_a_reader_passes_over_a_device_file(logs, tmp_path):
    (logs / "t.stdout.0").write_text("output")
    with LogReader(tmp_path, "t", "stdout") as reader:
        assert [reader.read(), reader.read()] == [b"output", b""]
