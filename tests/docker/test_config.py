"""What a docker task's `config` may hold."""

import pytest

from allocward.formats import docker_config
from allocward.formats.group_spec import group_spec
from allocward.formats.job import Job
from allocward.formats.node_offers import DockerOptions

IMAGE = {"image": "redis:7"}
BIND = {"type": "bind", "target": "/in"}


def read(**config):
    return docker_config.read(IMAGE | config, lambda text: text.replace("${PORT}", "80"))


def spec_of(config, **fields):
    task = {"Name": "t", "Driver": "docker", "Config": config, **fields}
    job = Job.model_validate({"ID": "j", "TaskGroups": [{"Name": "g", "Tasks": [task]}]})
    job = Job.from_json(job.to_json())
    return group_spec(job, job.groups[0]).tasks[0]


def test_blocks_and_attributes_mean_the_same():
    mount = {"target": "/t", "type": "tmpfs"}
    as_blocks = read(
        auth=[{"username": "u"}],
        port_map=[{"a": 80.0}, {"b": "${PORT}"}],
        mount=[mount | {"tmpfs_options": [{"size": 9}]}],
        args=[1, 2.0, True],
        privileged="true",
        hostname=None,
    )
    assert as_blocks == read(
        auth={"username": "u"},
        port_map={"a": 80, "b": 80},
        mount=mount | {"tmpfs_options": {"size": 9}},
        args=["1", "2", "true"],
        privileged=True,
    )
    assert (as_blocks.port_map, as_blocks.args) == ({"a": 80, "b": 80}, ("1", "2", "true"))


def test_other_options_are_refused_by_name():
    config = IMAGE | {"pid_mode": "host", "auth": [{"helper": "x"}]}
    assert dict(docker_config.refused(config)) == {
        "pid_mode": 'docker option "pid_mode"',
        "auth": 'docker option "auth.helper"',
    }
    assert not list(docker_config.invalid(config))
    with pytest.raises(ValueError, match='does not support docker option "pid_mode"'):
        read(pid_mode="host")


@pytest.mark.parametrize(
    ("key", "value", "said"),
    [
        ("image", "", 'needs an "image"'),
        ("image", "a/../../containers/x", "a name such as"),
        ("image", "a?b", "a name such as"),
        ("args", "-c", "must be a list"),
        ("args", ["a\0"], "NUL"),
        ("command", "sh -c", "one word"),
        ("privileged", "perhaps", "true or false"),
        ("image_pull_timeout", "soon", "a duration"),
        ("image_pull_timeout", "0s", "longer than"),
        ("image_pull_timeout", "${X}", "a duration"),
        ("security_opt", ["seccomp=/etc/a.json"], "seccomp=unconfined"),
        ("volumes", ["/data"], "SOURCE:TARGET"),
        ("mount", [{"type": "bind"}], '"mount.target" is missing'),
        ("mounts", [{"type": "tmpfs", "target": "/a", "source": "b"}], "no source"),
        ("port_map", [{"a": 70000}], "65535"),
        ("devices", [{"host_path": "/dev/x", "cgroup_permissions": "x"}], "r, w and m"),
        ("auth", [{}, {}], "one block"),
        ("cap_add", ["net_admn"], 'no capability "net_admn"'),
        ("cap_drop", ["NET_RAWW"], 'no capability "NET_RAWW"'),
    ],
)
def test_what_is_invalid_is_named(key, value, said):
    [(where, message)] = docker_config.invalid(IMAGE | {key: value})
    assert where == key and said in message
    with pytest.raises(ValueError, match=said):
        read(**{key: value})


def test_what_the_node_fills_in_is_judged_there():
    config = {"image": "${meta.image}", "port_map": [{"a": "${X}"}], "runtime": "${meta.r}"}
    config["cap_add"] = ["${meta.cap}"]
    assert not [*docker_config.invalid(config), *docker_config.needed(config, DockerOptions())]


@pytest.mark.parametrize(
    "config",
    [
        {"auth": {"password": ["hunter2"]}},
        {"auth": "hunter2"},
        {"auth": {"password": "a${hunter2}"}},
        {"image": "me:hunter2@registry.example/app"},
    ],
)
def test_no_error_shows_a_password(config):
    def fill(text):
        if "${" in text:
            raise KeyError(text)
        return text

    with pytest.raises(ValueError) as caught:
        docker_config.read(IMAGE | config, fill)
    assert "hunter2" not in f"{caught.value} {list(docker_config.invalid(IMAGE | config))}"


@pytest.mark.parametrize(
    ("key", "value", "allowing"),
    [
        ("privileged", True, {"allow_privileged": True}),
        ("security_opt", ["no-new-privileges", "label=disable"], {"allow_privileged": True}),
        ("devices", [{"host_path": "/dev/fuse"}], {"allow_devices": True}),
        ("cap_add", ["CAP_NET_ADMIN"], {"allow_caps": {"net_admin"}}),
        ("cap_add", ["ALL"], {"allow_caps": {"all"}}),
        ("runtime", "runsc", {"allow_runtimes": {"runsc"}}),
        ("volumes", ["/etc:/in"], {"allow_host_paths": True}),
        ("volumes", ["local/../../..:/in"], {"allow_host_paths": True}),
        ("mount", [BIND | {"source": "/etc"}], {"allow_host_paths": True}),
        ("mounts", [{"source": "named", "target": "/in"}], {"allow_host_paths": True}),
    ],
)
def test_what_an_agent_must_allow(key, value, allowing):
    config = IMAGE | {key: value}
    assert [where for where, _ in docker_config.needed(config, DockerOptions())] == [key]
    assert not list(docker_config.needed(config, DockerOptions(**allowing)))


def test_the_allocations_own_paths_need_no_leave():
    mounts = [BIND | {"source": "../alloc/data"}, {"type": "tmpfs", "target": "/t"}]
    config = IMAGE | {"volumes": ["local/a:/a:ro"], "mount": mounts, "cap_add": ["chown"]}
    assert not list(docker_config.needed(config, DockerOptions()))


def test_the_machine_gets_the_pulls_deadline_and_dockers_stop_signal():
    assert (spec_of(IMAGE).prepare_timeout, spec_of(IMAGE).kill_signal) == (300, "SIGTERM")
    stated = spec_of(IMAGE | {"image_pull_timeout": "1m30s"}, KillSignal="SIGINT")
    assert (stated.prepare_timeout, stated.kill_signal) == (90, "SIGINT")
