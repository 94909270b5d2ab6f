"""`agent --config`: Nomad's own configuration, under the flags."""

import json
import logging

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from allocward.cli.main import main
from allocward.formats.errors import InputError
from allocward.formats.hcl1 import read_hcl1
from allocward.formats.source import Source
from allocward.impl.cluster.options import Reserved
from support.agent_flags import setup_of
from support.intermediate_ca import IntermediateCa
from support.needs import ROOT

SAMPLES = ROOT / "tests/data/agent-config"
JOINS = 'client { enabled = true, servers = ["a"] }\n'


@pytest.fixture
def configured(tmp_path):
    def read(text, *flags):
        (tmp_path / "nomad.hcl").write_text(text)
        return setup_of("--config", tmp_path / "nomad.hcl", *flags)

    return read


def servers(setup):
    return [str(address) for address in setup.cluster.servers]


@pytest.mark.parametrize("name", ["client.hcl", "client.json"])
def test_a_clients_settings_are_read_and_the_rest_is_named(name):
    setup = setup_of("--config", SAMPLES / name, "--data-dir", "/opt/allocward")
    node = setup.settings
    assert (node.name, node.region, node.datacenter) == ("worker-1", "europe", "east")
    assert (node.node_class, node.node_pool, node.network_interface) == ("small", "trial", "lo")
    assert node.meta == {"rack.row": "7", "Owner": "Zoë", "spot": "true"}
    assert (str(node.data_dir), setup.log_level) == ("/opt/allocward", logging.DEBUG)
    assert servers(setup) == ["10.0.0.1:4647", "nomad.example:14647", "10.0.0.2:4647"]
    assert setup.cluster.region == "europe"
    assert setup.cluster.reserved == Reserved(500, 256, 0, "22,8500-8600")
    passed_over, volumes = setup.remarks
    assert passed_over.partition(": ")[2].split(", ") == [
        "advertise",
        "client.options",
        "client.server_join.retry_interval",
        "cloud auto-join in client.server_join.retry_join",
        "data_dir",
        "vault",
    ]
    assert 'the host volume "data" is not offered' in volumes
    assert node.offers.reserved_cores == {0}


def test_flags_win_even_when_they_give_the_default():
    flags = "--servers b --datacenter dc1 --region global --node-pool default --meta spot=no"
    empty = ("--node-class", "", "--network-interface", "")
    setup = setup_of("--config", SAMPLES / "client.hcl", *flags.split(), *empty, "--log-level=off")
    node = setup.settings
    assert (node.datacenter, node.region, node.node_pool) == ("dc1", "global", "default")
    assert (node.node_class, node.network_interface, node.name) == ("", "", "worker-1")
    assert node.meta == {"rack.row": "7", "Owner": "Zoë", "spot": "no"}
    assert servers(setup) == ["b:4647"]
    assert setup.log_level > logging.CRITICAL


def test_files_and_directories_merge_as_in_nomad(tmp_path):
    folder = tmp_path / "nomad.d"
    (folder / "old.hcl").mkdir(parents=True)
    (folder / ".#a.hcl").symlink_to("nowhere")
    files = {
        "a.hcl": 'name = "a"\ndatacenter = "a"\nclient { servers = ["a"], meta { x = 1, y = 1 }\n'
        'server_join { retry_join = ["replaced"] }\nreserved { cpu = 1, disk = 1 } }',
        "b.json": '{"name": "b", "datacenter": "", "client": {"servers":["b"], "meta":{"y":2},}}',
        "c.hcl.bak": 'name = "never"',
        "d.hcl": "",
        "../last.conf": 'Client { Server_Join { retry_join = ["c"] } }\n'
        "client { reserved { cpu = 0x10, disk = 0 } }",
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    setup = setup_of("--config", folder, "-config", tmp_path / "last.conf")
    assert (setup.settings.name, setup.settings.datacenter) == ("b", "a")
    assert setup.settings.meta == {"x": "1", "y": "2"}
    assert servers(setup) == ["a:4647", "b:4647", "c:4647"]
    assert setup.cluster.reserved == Reserved(cpu_mhz=16, disk_mb=1)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (r'"a\"b\\n\u00e9\tc"', 'a"b\\né\tc'),
        (r'"\u00e9abc\x41BC"', "éabcABC"),
        ('"${lookup("a")} # $5 // x"', '${lookup("a")} # $5 // x'),
        ("<<EOT\n a }\nEOTX\nEOT", " a }\nEOTX\n"),
        ("<<-EOT\n    a\n  b\n  EOT", "  a\nb\n"),
        ("1.10", "1.10"),
    ],
)
def test_text_stays_text(configured, written, meant):
    setup = configured(f"{JOINS}client {{ meta {{\nx = {written}\n}} }}")
    assert setup.settings.meta == {"x": meant}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("datacenter = east", "the value of datacenter needs quotes"),
        ('datacenter = ["east"]', "datacenter must be one value"),
        ('vault { token = "hunter2 }', "this is not HCL from column 17"),
        ('name = "C:\\Users"', "a string has a bad escape"),
        ('name = "\\ud800"', "a string has a bad escape"),
        ('name = "a\\000"', "a string holds a NUL"),
        ("```", "this is not HCL from column 1 on; if this is a Markdown fence"),
        ("client { meta {", "the text ends early"),
        ("client = true", "client must be a block"),
        ('client { servers = "a" }', "servers must be a list"),
        ('client { servers = ["http://a:4646"] }', "'http://a:4646' is not a server's RPC address"),
        ('client { node_pool = "all" }', "node_pool cannot be 'all'"),
        ('client { network_interface = "nothing0" }', "network_interface: there is no interface"),
        ('client { network_interface = "{{ x }}" }', "network_interface is a template"),
        ("client { reserved { cpu = -1 } }", "cpu must be a whole number"),
        ('client { reserved { memory = "1GB" } }', "memory must be a whole number"),
        ('client { reserved { reserved_ports = "9-1" } }', "reserved_ports must look like"),
        ('client { reserved { reserved_ports = "65536" } }', "reserved_ports must look like"),
        ('log_level = "loud"', "log_level 'loud' is not one of"),
        ('region = "a b"', "region 'a b' is not a region's name"),
        ('tls { rpc = "yes" }', "rpc must be true or false"),
        ('tls { rpc = true, ca_file = "/no", cert_file = "/", key_file = "/" }', "ca_file /no: No"),
        ("a = " + "[" * 2000 + "]" * 2000, "blocks and lists are nested"),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_setting_is_named_with_its_line(configured, text, cause):
    with pytest.raises(InputError) as raised:
        configured(JOINS + text)
    assert f"nomad.hcl:2: {cause}" in str(raised.value)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "names no server"),
        ('server { enabled = true, server_join { retry_join = ["a"] } }', "names no server"),
        ('client { server_join { retry_join = ["provider=gce"] } }', "neither Consul nor a cloud"),
        (JOINS + "tls { rpc = true }", "tls.rpc is on, but"),
        (JOINS + 'tls { rpc = true, ca_file = "a" }', "--tls-cert is missing"),
    ],
)
def test_a_configuration_never_gives_a_lone_or_a_plain_node_by_mistake(configured, text, cause):
    with pytest.raises(InputError, match=cause):
        configured(text)


def test_tls_is_as_the_block_says(configured, tmp_path):
    files = IntermediateCa(tmp_path / "tls").create()

    def with_tls(*flags, **changes):
        setup = configured(json.dumps({"tls": files.settings("client") | changes}), *flags)
        return setup.cluster.tls, " ".join(setup.remarks)

    tls, remarks = with_tls("--servers=a")
    assert tls.check_hostname
    assert "tls." not in remarks
    tls, remarks = with_tls("--servers=a", verify_server_hostname=False)
    assert not tls.check_hostname
    assert "any certificate of the cluster's CA" in remarks
    tls, remarks = with_tls("--servers=a", rpc=False, http=True)
    assert tls is None
    assert "tls.ca_file, tls.cert_file, tls.http, tls.key_file" in remarks
    assert with_tls("--servers=a", "--tls-ca", files.ca, ca_file="/no/such")[0]


def test_offering_what_nomads_client_did_not_is_said(configured):
    [remark] = configured(JOINS + 'plugin "raw_exec" { config { enabled = false } }').remarks
    assert "runs tasks without isolation" in remark
    assert "does not enable Nomad's client" in configured("", "--servers=a").remarks[0]


@pytest.mark.isolated
@pytest.mark.parametrize("ours", ["nomad", "nomad/allocward", "link/alloc", "."])
@pytest.mark.parametrize("setting", ['data_dir = "%s"', 'client { alloc_dir = "%s" }'])
def test_nomads_directories_are_never_shared(tmp_path, capsys, setting, ours):
    (tmp_path / "link").symlink_to("nomad")
    (tmp_path / "nomad.hcl").write_text(JOINS + setting % (tmp_path / "nomad"))
    assert main(["agent", f"--config={tmp_path}", f"--data-dir={tmp_path / ours}"]) == 2
    assert "never shares Nomad's directories" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link", "nomad.hcl"]


PIECES = [*'{}[]=,:"\\\n #', "a", "1", "null", '"b"', "<<E\n", "E\n", "/*", "*/", "${", "\\u", "\0"]


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_is_read_or_refused_with_a_line(text):
    try:
        assert isinstance(read_hcl1(Source("file", text)).value, tuple)
    except InputError as error:
        assert str(error).startswith("file:")


@pytest.mark.parametrize(
    "setting", ['servers = ["::1"]', 'server_join { retry_join = ["{{ GetPrivateIP }}"] }']
)
def test_the_flag_gets_round_an_address_that_cannot_be_read(configured, setting):
    with pytest.raises(InputError, match="or give --servers"):
        configured(f"client {{ {setting} }}")
    assert servers(configured(f"client {{ {setting} }}", "--servers", "b")) == ["b:4647"]
