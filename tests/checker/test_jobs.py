"""`check --job`: the shape of a user's own job, and what the search covered."""

import json

import pytest

from allocward import api
from allocward.cli.main import main
from allocward.model.invariants import Invariant
from allocward.model.machine import SOUND
from allocward.properties.job_placements import placements_of_file
from allocward.properties.search.job_scopes import configurations_of

ONE_TRY = {"batch": True, "restart": {"attempts": 0}}


def job_file(folder, *tasks, group=""):
    """Each task is its name, and what its block holds besides a command."""
    blocks = "".join(
        f'task "{name}" {{\ndriver = "raw_exec"\nconfig {{ command = "x" }}\n{more}\n}}\n'
        for name, more in tasks
    )
    path = folder / "job.nomad.hcl"
    path.write_text(f'job "j" {{\ngroup "[/g]" {{\n{group}\n{blocks}}}\n}}\n', encoding="utf-8")
    return str(path)


def parts(path, scope):
    found = configurations_of(placements_of_file(path), scope)
    return [[task.name for task in each.placements[-1].group.tasks] for each in found]


@pytest.mark.parametrize(("delay", "status"), [('shutdown_delay = "30s"', 1), ("", 0)])
def test_a_defect_shows_only_in_a_job_whose_shape_has_it(tmp_path, capsys, delay, status):
    path = job_file(tmp_path, ("web", delay), group="restart { attempts = 0 }")
    words = ["--defect=skipped-delay", "--json", f"--save-dir={tmp_path}"]
    assert main(["check", "--job", path, "--scope=small", "--jobs=1", *words]) == status
    result = json.loads(capsys.readouterr().out)
    for violation in result["violations"]:
        assert main(["simulate", "--scenario", violation["scenario"], *words]) == 1
    covered, drains = result["coverage"], SOUND.task.find("draining", "delay_over")
    assert len(covered["rows_fired"] + covered["rows_not_fired"]) == 158
    assert sorted(covered["hazards_reached"] + covered["untested"]) == sorted(Invariant)
    assert "lifecycle-order" in covered["untested"]
    assert "stop-completes" in covered["hazards_reached"]
    assert (f"task {SOUND.task.rows.index(drains) + 2}" in covered["rows_fired"]) == bool(delay)


def test_a_waiver_is_said_and_changes_the_status(tmp_path, capsys):
    path = job_file(tmp_path, ("web", 'shutdown_delay = "5s"'), group="restart { attempts = 0 }")
    words = ["--scope=small", "--jobs=1", "--defect=skipped-delay", "--waive=kill-grace"]
    assert main(["check", "--job", path, *words]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert said.startswith("All invariants hold, but for the waived kill-grace")
    for part in ("a run of 7 steps breaks it", "cut to 1 s", "rows fired", "Not put to the test"):
        assert part in said


def test_each_task_is_searched_and_so_is_a_whole_group_of_every_role(tmp_path):
    hooks = ("prestart", "poststart", "poststop")
    tasks = [(hook, f'lifecycle {{ hook = "{hook}" }}') for hook in hooks]
    found = parts(job_file(tmp_path, *tasks, ("main", "")), "small")
    assert [*hooks, "main"] in found
    assert all([hook, "main"] in found for hook in hooks)


def test_tasks_of_one_shape_are_searched_once_and_alike_names_stay_apart(tmp_path):
    names = ["веб", "кеш", "a.b", "a-b", "e", "f"]
    found = parts(job_file(tmp_path, *((name, "") for name in names)), "default")
    assert max(found, key=len) == ["unnamed", "unnamed-2", "a-b", "a-b-2"]
    assert len(found) == 5
    first = configurations_of(placements_of_file(str(tmp_path / "job.nomad.hcl")), "small")[0]
    assert "it stands for unnamed-2 of group g- and 4 more" in first.bounds


def test_a_sticky_group_is_searched_with_its_replacement(tmp_path):
    path = job_file(tmp_path, ("web", ""), group="ephemeral_disk { sticky = true }")
    found = configurations_of(placements_of_file(path), "small")
    assert [placement.previous for placement in found[-1].placements] == [None, "g-"]


def test_the_api_passes_over_an_invariant_only_where_its_task_is_missing():
    def hook_follows_main(allocation):
        return allocation.tasks["main"].times("start") >= allocation.tasks["hook"].times("start")

    def mistaken(allocation):
        return allocation.task

    tasks = [{"name": "main", **ONE_TRY}, {"name": "hook", "role": "poststart", **ONE_TRY}]
    job = {"id": "a", "tasks": tasks}
    check = api.Machine().check(job=job, invariants=[hook_follows_main])
    check.assert_holds()
    assert "hook-follows-main was passed over in 2 of 3 configurations" in str(check)
    assert "lifecycle-order" in check.coverage["hazards_reached"]
    with pytest.raises(AttributeError):
        api.Machine().check(job=job, invariants=[mistaken])


@pytest.mark.parametrize("name", ["web", "db"])
def test_tasks_of_one_shape_are_all_searched_for_an_invariant_that_knows_their_names(name):
    def dies_with_the_agent(allocation):
        return not (allocation.tasks[name].alive and allocation.times("agent-crash"))

    job = {"id": "a", "tasks": [{"name": "web", **ONE_TRY}, {"name": "db", **ONE_TRY}]}
    check = api.Machine().check(job=job, invariants=[dies_with_the_agent])
    assert check.broken == ("dies-with-the-agent",)


def test_an_invariant_that_fits_no_part_of_the_job_is_no_pass():
    def misspelt(allocation):
        return allocation.tasks["mian"].alive

    job = {"id": "a", "tasks": [{"name": "main", **ONE_TRY}]}
    check = api.Machine().check(job=job, invariants=[misspelt])
    assert check.verdict == "inconclusive"
    assert "mian" in str(check)


@pytest.mark.parametrize(("text", "cause"), [(None, "No such file"), ("job {", "job.hcl")])
def test_a_bad_job_file_is_bad_input(tmp_path, capsys, text, cause):
    if text:
        (tmp_path / "job.hcl").write_text(text)
    assert main(["check", "--job", str(tmp_path / "job.hcl")]) == 2
    assert cause in capsys.readouterr().err
