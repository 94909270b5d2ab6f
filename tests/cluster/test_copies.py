"""Real copies of allocations from each release: no empty field is needed, and no set one lost."""

import copy
import functools

import pytest

from allocward.formats.go_structs import inner_blocks, keys_of, members
from allocward.formats.group_spec import group_spec
from allocward.formats.job import Job
from allocward.formats.job_support import unsupported
from allocward.formats.jobfile import load_job
from allocward.formats.sent_fields import PASSED_OVER
from allocward.impl.cluster import answers, shapes
from allocward.impl.cluster.deployments import health_rules
from allocward.properties.lab.program import nomad_version
from support.copies import COPIES, recorded, sent_by_servers
from support.jobs import JOBS

RECORDED = recorded()
REFUSED = {
    "identity.g": "identity",
    "insecure.g": 'insecure (the field Artifacts.GetterInsecure of task "main")',
    "secret.g": 'secret (the field Secrets of task "main")',
}
MAPS = ("Env", "Meta", "Config", "Header")  # Go keeps their entries, however empty.

each_release = pytest.mark.parametrize("release", ["1.6.3", "1.7.7", "1.9.7", "1.11.3"])


def read(sent):
    assignment = shapes.assignment_of(sent, {})
    return assignment, shapes.copy_of(sent, assignment), shapes.placement_of(sent, assignment)


def refusal(sent):
    try:
        group = shapes.assignment_of(sent, {}).group
    except NotImplementedError as error:
        return str(error)
    return ", ".join(name for task in group.tasks for name in unsupported(group, task))


def structs(value):
    if isinstance(value, list):
        for each in value:
            yield from structs(each)
    elif isinstance(value, dict):
        yield value
        yield from structs([inner for key, inner in value.items() if key not in MAPS])


def blocks(sent, kind=Job):
    """Each block of a job that the model reads, and its class."""
    yield kind, sent
    for key, part in inner_blocks(kind).items():
        for each in members(kind, key, sent[key]) if sent.get(key) else ():
            yield from blocks(each, part)


def main_task(sent):
    return sent["Job"]["TaskGroups"][0]["Tasks"][0]


@each_release
def test_only_what_cannot_be_honoured_is_refused(release):
    refusals = {name: refusal(sent) for name, sent in RECORDED[release].items()}
    assert refusals == {name: REFUSED.get(name, "") for name in refusals}


@each_release
def test_a_copy_means_what_its_job_file_does(release):
    assignment, read_copy, _ = read(RECORDED[release]["full.g"])
    written = load_job(COPIES / "full.nomad.hcl").job
    [group] = written.groups
    assert read_copy.spec == group_spec(written, group)
    assert (assignment.group.update, assignment.group.migrate) == (group.update, group.migrate)
    ports = {port.label: (port.ip, port.to, port.task) for port in assignment.ports}
    here = "127.0.0.1"
    assert ports == {"http": (here, 0, None), "mapped": (here, 80, None), "old": (here, 0, "side")}
    assert all(port.port for port in assignment.ports)


@each_release
def test_a_copy_has_its_volumes_and_cores(release):
    assignment = read(RECORDED[release]["containers.shop"])[0]
    [written] = load_job(JOBS / "accepted/containers.nomad.hcl").job.groups
    sent = assignment.group
    assert (sent.volumes, sent.networks) == (written.volumes, written.networks)
    assert [task.volume_mounts for task in sent.tasks] == [t.volume_mounts for t in written.tasks]
    assert assignment.cores in ({"count": [0]}, {"count": [1]})


@each_release
def test_any_empty_field_may_be_left_out(release):
    dropped = 0
    for name in RECORDED[release].keys() - REFUSED.keys():
        sent = copy.deepcopy(RECORDED[release][name])
        whole = read(sent)
        empty = [(struct, key) for struct in structs(sent) for key in struct if not struct[key]]
        for struct, key in empty if name == "full.g" else ():
            value = struct.pop(key)
            assert read(sent) == whole, key
            struct[key] = value
            dropped += 1
        for struct, key in empty:
            del struct[key]
        assert read(sent) == whole, name
    assert dropped > 150


def test_an_answer_may_leave_out_everything():
    for sent in ({}, dict.fromkeys(["Index", "Allocs", "Alloc", "Services"])):
        listed = answers.AllocationIndexes.model_validate(sent)
        assert (listed.index, listed.allocs) == (0, {})
        assert answers.AllocationCopies.model_validate(sent).allocs == []
        assert answers.OneAllocation.model_validate(sent).alloc is None
        assert answers.ListedServices.model_validate(sent).services == ()


@pytest.mark.parametrize("release", ["1.9.7", "1.11.3"])
def test_the_disconnect_block_reaches_the_machine(release):
    waits = [read(RECORDED[release][name])[1] for name in ("wary.g", "patient.g", "plain.g")]
    assert [each.spec.stop_after_disconnect for each in waits] == [9, None, None]


def unread_fields(copies):
    return {
        (kind, key)
        for sent in copies.values()
        for kind, block in blocks(sent["Job"])
        for key in block.keys() - keys_of(kind).keys()
    }


def test_every_field_that_a_release_sends_has_been_judged():
    sent = functools.reduce(set.union, map(unread_fields, RECORDED.values()))
    harmless = {(kind, key) for kind, keys in PASSED_OVER.items() for key in keys.split()}
    refused = {"GetterInsecure", "NUMA", "Schedule", "Secrets", "SELinuxLabel"}
    assert {key for _, key in sent - harmless} == refused
    assert not harmless - sent


@pytest.mark.nomad
@pytest.mark.slow
def test_servers_send_what_was_recorded(tmp_path):
    live = sent_by_servers(tmp_path)
    assert {n: refusal(sent) for n, sent in live.items()} == {n: REFUSED.get(n, "") for n in live}
    if nomad_version() in RECORDED:
        assert unread_fields(live) == unread_fields(RECORDED[nomad_version()])


@each_release
def test_a_field_of_a_later_release_is_refused_by_name_once_it_is_set(release):
    sent = copy.deepcopy(RECORDED[release]["full.g"])
    for kind, block in blocks(sent["Job"]):
        for unset in (None, "", 0, False, [], {"Inner": {"Flag": False}}):
            block["Novelty"] = unset
            assert not refusal(sent), kind
        for value in ("on", 1, True, [{}], {"Inner": {"Flag": True}}):
            block["Novelty"] = value
            assert "Novelty of " in refusal(sent), kind
        del block["Novelty"]


def test_what_only_enterprise_servers_send_is_refused():
    sent = copy.deepcopy(RECORDED["1.11.3"]["plain.g"])
    task = main_task(sent)
    task["Resources"]["NUMA"] = {"Affinity": "none", "Devices": None}
    assert not refusal(sent)
    task["Resources"]["NUMA"]["Affinity"] = "require"
    task["Schedule"] = {"Cron": {"Start": "0 0 9 * * * *", "End": "0 17"}}
    assert refusal(sent) == (
        'numa (the field Resources.NUMA of task "main"), '
        'schedule (the field Schedule of task "main")'
    )


def test_a_field_of_one_group_does_not_fail_another():
    first, second = (
        copy.deepcopy(RECORDED["1.11.3"][f"harmless.{group}"]) for group in ("wary", "patient")
    )
    main_task(first)["Novelty"] = main_task(second)["Novelty"] = True
    shared = {}
    assert shapes.assignment_of(second, shared).group.name == "patient"
    with pytest.raises(NotImplementedError, match='Novelty of task "shop"'):
        shapes.assignment_of(first, shared)


def test_a_system_job_is_judged_only_in_a_deployment():
    sent = RECORDED["1.11.3"]["system.g"]
    assert health_rules(shapes.assignment_of(sent | {"DeploymentID": None}, {})) is None
    deployed = shapes.assignment_of(sent | {"DeploymentID": "d"}, {})
    assert health_rules(deployed).min_healthy_time == 10e9


@each_release
@pytest.mark.parametrize("mode", ["alloc", "alloc_ipv6", "driver", "host", "auto", ""])
def test_a_services_address_mode_is_honoured_or_refused(release, mode):
    for owner in (main_task, lambda sent: sent["Job"]["TaskGroups"][0]):
        sent = copy.deepcopy(RECORDED[release]["plain.g"])
        owner(sent)["Services"] = [{"Name": "s", "Provider": "nomad", "AddressMode": mode}]
        named = f'address_mode = "{mode}" in service "s"'
        assert refusal(sent) == ("" if mode in ("host", "auto", "") else named)


def test_secrets_do_not_make_a_limit_of_the_default_memory():
    sent = RECORDED["1.11.3"]["harmless.wary"]
    assert sent["AllocatedResources"]["Tasks"]["shop"]["Memory"]["MemoryMB"] == 304
    assert read(sent)[0].group.task("shop").resources.memory_limit_mb is None


@each_release
def test_a_placement_knows_where_stray_services_can_be(release):
    sent = copy.deepcopy(RECORDED[release]["plain.g"])
    for provider in ("consul", "nomad"):
        main_task(sent)["Services"] = [{"Name": "s", "Provider": provider}]
        assert bool(read(sent)[2].with_services) == (provider == "nomad")
    assert not read(sent)[2].updated
    sent["Job"]["JobModifyIndex"] = sent["CreateIndex"] + 1
    assert read(sent)[2].updated
