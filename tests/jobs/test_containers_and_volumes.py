"""Job files with `docker` and `exec` tasks, host volumes, host networks, cores and bridge mode."""

import json

import pytest

from allocward.cli.main import main
from allocward.properties.lab.nomad import NomadAgent
from allocward.properties.lab.program import nomad_release
from support.jobs import job_text, load_text, refusal

HOST = 'type = "host";source = "a"'
MOUNT = 'volume = "v";destination = "/a"'
PORTS = 'network {;port "a" {;static = 80;%s;};port "b" { static = 80 };}'


def text_of(driver="exec", **parts):
    """A semicolon stands for a new line."""
    text = job_text(**{part: text.replace(";", "\n") for part, text in parts.items()})
    return text.replace("raw_exec", driver)


def volume(settings=HOST, mount=None, group="", **parts):
    task = "" if mount is None else f"volume_mount {{;{mount};}}"
    return text_of(group=f'volume "v" {{;{settings};}};{group}', task=task, **parts)


def bridge(hostname):
    return text_of(group=f'network {{;mode = "bridge";hostname = "{hostname}";}}')


SOUND = [
    volume(mount=f'{MOUNT};read_only = true;propagation_mode = "bidirectional"'),
    volume(f"{HOST};per_alloc = true"),
    volume('source = "a"'),
    volume(group=f'volume "v" {{;{HOST};}}'),
    text_of(task="resources {;cores = 1;cpu = 0;}"),
    text_of(group=PORTS % 'host_network = "vpn"'),
    text_of(group='network {;port "a" { to = -1 };dns { servers = ["${meta.dns}"] };}'),
    *map(bridge, ("a_b.c.", "${NOMAD_ALLOC_ID}" + "a" * 64)),
]
SOUND_SINCE_1_10 = [
    volume(f'{HOST};access_mode = "single-node-writer";attachment_mode = "file-system"'),
    volume(f'{HOST};access_mode = "single-node-reader-only";read_only = true;sticky = true'),
    volume(mount=f'{MOUNT};selinux_label = "z"'),
]
UNSOUND = {
    "needs a source": volume('type = "host"'),
    "cannot have mount_options": volume(f"{HOST};mount_options {{}}"),
    "access_mode must be one of": volume(f'{HOST};access_mode = "multi-node-multi-writer"'),
    "needs read_only = true": volume(f'{HOST};access_mode = "single-node-reader-only"'),
    "per_alloc and sticky": volume(f"{HOST};per_alloc = true;sticky = true"),
    "a system job cannot": volume(f"{HOST};per_alloc = true", job='type = "system"'),
    "per_alloc and canary": volume(f"{HOST};per_alloc = true", group="update { canary = 1 }"),
    'did you mean "read_only"?': volume(f"{HOST};readonly = true"),
    'no volume "w"': volume(mount='volume = "w";destination = "/a"'),
    'needs type = "host"': volume('source = "a"', mount=MOUNT),
    "needs a destination": volume(mount='volume = "v"'),
    "propagation_mode must be": volume(mount=f'{MOUNT};propagation_mode = "shared"'),
    "selinux_label must be": volume(mount=f'{MOUNT};selinux_label = "x"'),
    "either cpu or cores": text_of(task="resources {;cores = 1;cpu = 100;}"),
    "asked for twice": text_of(group=PORTS % 'host_network = "default"'),
    "from 1 to 65535": text_of(group='network {;port "a" { to = -2 };}'),
    "the hostname is no DNS name": bridge("a..b"),
    "1 to 63 characters": bridge("a" * 64),
}


@pytest.mark.parametrize("text", SOUND + SOUND_SINCE_1_10, ids=lambda _: "")
def test_a_sound_job_reads_alike_in_hcl_and_in_json(tmp_path, text):
    loaded = load_text(tmp_path, text)
    assert load_text(tmp_path, json.dumps(loaded.api)).job == loaded.job


@pytest.mark.parametrize("cause", UNSOUND)
def test_what_nomad_refuses_is_one_fault(tmp_path, cause):
    [said] = refusal(tmp_path, UNSOUND[cause]).splitlines()
    assert cause in said


@pytest.mark.nomad
@pytest.mark.slow
def test_nomad_judges_them_alike(tmp_path):
    with NomadAgent(tmp_path / "nomad", server=True) as nomad:

        def is_valid(text):
            return nomad.cli("job", "validate", "-", stdin=text, check=False).returncode == 0

        sound = SOUND + SOUND_SINCE_1_10 * (nomad_release() >= (1, 10))
        assert [text for text in sound if not is_valid(text)] == []
        assert [cause for cause, text in UNSOUND.items() if is_valid(text)] == []


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (volume(mount=MOUNT, driver="raw_exec"), "12: not supported: volume_mount under raw_exec"),
        (text_of(task="resources { cores = -1 }"), "8: cores cannot be negative"),
        (text_of(task='resources {;network { mode = "none" };}'), "9: not supported: network"),
        (text_of(config='command = "a";user = "b"'), '11: not supported: exec option "user"'),
        (text_of(config='command = "a";pid_mode = "b"'), '11: "pid_mode" must be'),
        (text_of(config=""), '9: exec needs a "command"'),
        (text_of("docker"), '9: docker needs an "image"'),
        (text_of("docker", config='image = "a";ports = 1'), '11: docker option "ports" must be'),
        (text_of("docker", config='image = "a";isolation = "b"'), "11: not supported: docker"),
        (text_of("podman"), '7: not supported: driver "podman"'),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_fault_has_its_line(tmp_path, text, said):
    assert refusal(tmp_path, text).startswith(f"j.hcl:{said}")


def validate(folder, capsys, text, *flags):
    (folder / "j.hcl").write_text(text)
    return main(["job", "validate", *flags, str(folder / "j.hcl")]), "".join(capsys.readouterr())


def test_what_an_agent_must_allow_is_only_noted(tmp_path, capsys):
    config = 'image = "a";privileged = true;cap_add = ["net_raw"];volumes = ["/srv:/srv"];'
    config += 'devices = [{ host_path = "/dev/fuse" }]'
    text = volume(group=PORTS % 'host_network = "vpn"', config=config, driver="docker")
    status, said = validate(tmp_path, capsys, text)
    flags = ["--host-volume a=", "--host-network vpn="]
    flags += [f"--allow-{what}" for what in ("privileged", "caps", "host-paths", "devices")]
    assert (status, [flag for flag in flags if flag not in said]) == (0, [])
    assert load_text(tmp_path, text, with_needs=False).notes == ()


def test_a_tasks_own_bridge_mode_is_passed_over_with_a_note(tmp_path):
    loaded = load_text(tmp_path, text_of(task='resources {;network { mode = "bridge" };}'))
    assert not loaded.job.groups[0].has_network
    assert "j.hcl:9: as in Nomad" in loaded.notes[0]


@pytest.mark.parametrize(("driver", "notes"), [("docker", 0), ("exec", 1), ("raw_exec", 2)])
def test_dns_and_hostname_get_a_note_only_where_they_do_nothing(tmp_path, driver, notes):
    network = 'network {;mode = "bridge";hostname = "a";dns { servers = ["127.0.0.1"] };}'
    config = 'image = "a"' if driver == "docker" else 'command = "a"'
    assert len(load_text(tmp_path, text_of(driver, group=network, config=config)).notes) == notes


@pytest.mark.parametrize(
    "auth",
    [
        'auth { password = "hunter2" }',
        'auth = { password = "hunter2" }',
        'auth = [{ password = "hunter2" }]',
        'auth { password = ["hunter2"] }',
        'auth { pasword = "hunter2" }',
        'auth = "me:hunter2"',
        "auth { password = hunter2 }",
        'auth { password = "a${hunter2}" }',
        'auth { password = "$${hunter2(}" }',
        'auth { password = "${hunter2(1)}" }',
        'auth { password = "hunter2 }',
        'auth { password "hunter2" }',
        "auth { password = 'hunter2' }",
        'auth { password = "a"hunter2" }',
        'auth { password = "\\hunter2" }',
        'auth { password = "%{hunter2}" }',
        'auth { password = 1 + "hunter2" }',
    ],
)
def test_a_registrys_password_is_never_shown(tmp_path, capsys, auth):
    text = text_of("docker", config=f'image = "a";{auth}')
    assert "hunter2" not in validate(tmp_path, capsys, text, "--json")[1]
