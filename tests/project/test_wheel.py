"""The built wheel holds everything, and works away from the checkout."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile

import pytest

from support.needs import ROOT

FOLDERS = ("api", "cli", "formats", "impl", "model", "properties", "traces")


def build_wheel(folder):
    source = folder / "source"
    for name in FOLDERS:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    files = {f"allocward/{p.relative_to(source)}" for p in source.glob("*/**/*") if p.is_file()}
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder]
    subprocess.run([*command, source], check=True, capture_output=True, cwd=folder)
    shutil.rmtree(source)
    return next(folder.glob("*.whl")), files


def test_the_wheel_holds_every_source_and_data_file(tmp_path):
    wheel, files = build_wheel(tmp_path)
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == files


@pytest.mark.isolated
@pytest.mark.slow
def test_verify_works_from_the_wheel(tmp_path):
    wheel, _ = build_wheel(tmp_path)
    home = tmp_path / "venv"
    venv.create(home, symlinks=True)
    python = home / "bin" / "python"
    install = ["-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel]
    subprocess.run([sys.executable, *install], check=True, capture_output=True)
    # The dependencies are borrowed. A path in a .pth file does not bring our editable install.
    packages = next(home.glob("lib/python*/site-packages"))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    where = [python, "-c", "import allocward.model as m; print(m.__file__)"]
    assert subprocess.check_output(where, text=True, cwd=tmp_path).startswith(str(packages))

    command = [home / "bin" / "allocward", "verify", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads(done.stdout)
    assert report["ok"] is True
    assert report["machine"][0].keys() >= {"name", "ok", "text", "steps"}
    counts = {"machine": 3, "supervisor": 3, "defects": 14, "reports": 5}
    assert {part: sum(item["ok"] for item in report[part]) for part in counts} == counts
    assert all(item["steps"] for item in report["defects"])
