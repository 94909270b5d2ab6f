"""The template language. test_against_nomad shows that the recorded texts are Nomad's."""

import itertools
import subprocess
import sys
import time
from ipaddress import ip_interface

import pytest

from allocward.formats.job_parts import Template
from allocward.formats.templates import limits, tokens
from allocward.formats.templates.go_functions import GO_FUNCTIONS
from allocward.formats.templates.nomad_functions import NOMAD_FUNCTIONS
from allocward.formats.templates.render import render, template_faults
from allocward.formats.templates.sockaddr import InterfaceAddress
from allocward.formats.templates.sprig import SPRIG_FUNCTIONS
from support.jobs import job_text, load_text
from support.needs import ROOT
from support.recorded_calls import TEMPLATES
from support.templates import DATE, DIFFERENT_TEMPLATES, TEMPLATE_BLOCKS, rendered

FUNCTIONS = GO_FUNCTIONS | NOMAD_FUNCTIONS | SPRIG_FUNCTIONS


def error_of(text):
    with pytest.raises(ValueError) as caught:
        render(Template(), text, {}.get)
    return str(caught.value)


def test_templates_are_rendered_as_by_nomad():
    assert {text: rendered(text) for text in TEMPLATES} == TEMPLATES
    for block, text in TEMPLATE_BLOCKS:
        assert rendered(block["EmbeddedTmpl"], **block) == text, block


def test_what_differs_from_nomad_stays_as_documented():
    for text, _, ours in DIFFERENT_TEMPLATES:
        assert rendered(text) == ours, text
    assert rendered("{{ range $i := 3 }}{{ $i }}{{ end }} {{ len (loop 2) }}") == "012 2"
    assert rendered("{{ with 0 }}{{ else with 2 }}{{ . }}{{ end }}{{ $a := nil }}") == "2"
    assert rendered('{{ parseInt " 7" }}{{ envOrDefault "NO" 1 }}{{ indent -1 "a" }}') == "71a"


def test_every_function_is_recorded_and_documented():
    words = set(" ".join(TEMPLATES).replace("(", " ").replace(")", " ").split())
    assert set(FUNCTIONS) - words == set()
    page = (ROOT / "docs/templates.md").read_text()
    names = [*NOMAD_FUNCTIONS, *(name.removeprefix("sprig_") for name in SPRIG_FUNCTIONS)]
    assert [name for name in names if f"`{name}`" not in page] == []


def test_a_date_is_in_the_nodes_zone(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "XYZ-5:30")
        time.tzset()
        text = rendered(DATE)
    time.tzset()
    assert text == (
        "2023-11-05T05:30:05+05:30 Nov November Sun Sunday  5 309 309 23 5:30:5 05 AM am"
        " .000  +05 +05:30:00 11/5 Month Janet _2023"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{{ if 1 }}\n{{ with 1 }}{{ end }}\n", 'line 3: this "if" has no "end"'),
        ("{{ if 1 }}{{ else }}\n{{ range . }}", 'line 4: this "range" has no "end"'),
        ("{{ with 1 }}{{ else with 2 }}{{ else }}", 'line 3: this "with" has no "end"'),
        ("{{ print\n1", "line 3: the action is not closed with }}"),
        ("{{/*\n*/}}{{ `\n` }}{{ end }}", 'line 5: "end" cannot stand here'),
        ('{{ "a }}', 'line 3: the quote " is not closed'),
        ("{{ (1 }}", 'line 3: ")" is missing before }}'),
        ("{{ if }}", "line 3: a value is missing before }}"),
        ("{{ $a }}", "line 3: the variable $a is not defined"),
        ("{{ 1 -}}\n\n{{ break }}", 'line 5: "break" stands outside any "range"'),
        ("{{ toUpper\n1 }}", "line 3: toUpper: argument 1 must be a string, not int"),
        ('{{ "a" |\nsplit }}', "line 4: split: it takes 2 arguments, not 1"),
        ("{{ scratch.Put 1 }}", "line 3: *template.Scratch has no field Put"),
        (
            '{{ define "a" }}\n{{ sprig_fail "no" }}{{ end }}\n{{ executeTemplate "a" }}',
            "line 4: sprig_fail: no",
        ),
        ('{{ sockaddr "attr" }}', "line 3: sockaddr: attr: it takes 2 arguments, not 0"),
        ('{{ sockaddr "math" }}', 'line 3: sockaddr: its function "math" is not supported'),
    ],
)
def test_an_error_names_its_line_and_cause(text, message):
    assert error_of(f"\n\n{text}").removeprefix("bad template: ") == message


def test_each_unknown_function_is_refused_by_name():
    data = '{{ key "a" }}{{ if 0 }}{{ secret "b" | sprig_env | key }}{{ end }}{{ nomadVar "c" }}'
    assert template_faults(Template(data="{{ byKey 1 }}" + data)) == [
        'not supported: template function "byKey" (it needs Consul)',
        'not supported: template function "key" (it needs Consul)',
        'not supported: template function "secret" (it needs Vault)',
        'not supported: template function "sprig_env"',
    ]


BIG = '{{ $s := sprig_repeat 4000000 "a" }}'
DOUBLED = BIG + "{{ range loop 60 }}{{ $s = sprig_list $s $s }}{{ end }}"
CIRCLE = '{{ $s := sprig_dict }}{{ $_ := sprig_set $s "a" $s }}'
WHOLE_USES = ("$s", "print $s", "toJSON $s", "toYAML $s", "sprig_uniq (sprig_list $s)", "html $s")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a" * (4 << 20) + "{{ 1 }}", "template is longer than"),
        ("{{ if 1 }}" * 2000 + "{{ end }}" * 2000, "nested more than 100 deep"),
        ("{{ " + "(" * 2000 + "1" + ")" * 2000 + " }}", "nested more than 100 deep"),
        ('{{ define "a" }}{{ executeTemplate "a" }}{{ end }}{{ template "a" }}', "depth of 48"),
        ("{{ if 1 }}" * 90 + '{{ template "" }}' + "{{ end }}" * 90, "nested too deeply"),
        ("{{ range 9999999999 }}{{ end }}", "100000 rounds"),
        ("{{ sprig_until 9999999999 }}", "100000 rounds"),
        (BIG + "{{ $s }}{{ $s }}", "output passed its limit"),
        (BIG + "{{ range loop 99 }}{{ scratch.Set (print .) (print $s .) }}{{ end }}", "256 MiB"),
        (BIG + "{{ $s = print $s $s }}", "longer than"),
        ('{{ printf "%999999d" (loop 9999) }}', "longer than"),
        ('{{ regexMatch (sprig_repeat 999999 "[") "" }}', "pattern is longer than"),
        ('{{ sprig_repeat 9999999999 "a" }}', "longer than"),
        ('{{ parseJSON (sprig_repeat 99999 "[") }}', "nested too deeply"),
        *((f"{DOUBLED}{{{{ {use} }}}}", "longer than") for use in WHOLE_USES),
        *((f"{CIRCLE}{{{{ {use} }}}}", "nested too deeply") for use in WHOLE_USES),
    ],
    ids=lambda text: text[-30:],
)
def test_a_template_is_held_to_its_limits(text, message):
    assert message in error_of(text)


def test_time_and_words_are_limited(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CPU_SECONDS", 0.05)
    twice = '{{ define "N" }}{{ template "Na" }}{{ template "Na" }}{{ end }}'
    text = "".join(twice.replace("N", "a" * n) for n in range(1, 40))
    text += '{{ block "N" 1 }}{{ end }}{{ template "a" }}'.replace("N", "a" * 40)
    assert "of CPU time" in error_of(text)
    monkeypatch.setattr(tokens, "MAX_TOKENS", 50)
    assert "more than 50 words" in error_of(text)


def test_a_long_chain_of_choices_is_not_nesting():
    assert rendered("{{ if 0 }}" + "{{ else if 0 }}" * 500 + "{{ else }}a{{ end }}") == "a"


VALUES = [
    "nil",
    "-1",
    "1e300",
    '"a"',
    '(split "," "a")',
    "(sprig_dict 1 1i)",
    "scratch",
    "sprig_now",
]


def test_no_attribute_of_python_can_be_read():
    names = ("__class__", "__dict__", "upper", "keys", "copy", "real", "fields", "methods", "text")
    for value, name in itertools.product([*VALUES, '(sprig_split "," "a")'], names):
        assert rendered(f"{{{{ ({value}).{name} }}}}") in (None, "", "<no value>"), (value, name)


def test_no_argument_makes_a_function_crash_or_give_a_foreign_value():
    for name, callee in FUNCTIONS.items():
        for value in VALUES:
            usual = {str: '"a"', int: "1", list: "(loop 2)", dict: "(sprig_dict)"}
            arguments = " ".join(usual.get(kind, value) for kind in callee[1:])
            for call in (f"{name} {arguments}", f"{name} {arguments.rpartition(' ')[0]}"):
                text = rendered(f'{{{{ {call} | printf "%#v" }}}}')
                assert text is None or " at 0x" not in text, call


def test_the_private_address_is_that_of_the_default_route():
    addresses = [
        InterfaceAddress("lo", ip_interface("127.0.0.1/8"), ("up", "loopback"), False),
        InterfaceAddress("down0", ip_interface("10.0.0.1/8"), (), False),
        InterfaceAddress("docker0", ip_interface("172.17.0.1/16"), ("up",), False),
        InterfaceAddress("eth0", ip_interface("192.168.1.5/24"), ("up",), True),
    ]
    text = '{{ sockaddr `GetPrivateInterfaces | join "name" ","` }} {{ sockaddr "GetPrivateIP" }}'
    assert rendered(text, lambda: addresses) == "eth0,docker0 192.168.1.5"
    assert "no default route" in error_of('{{ sockaddr "GetDefaultInterfaces" }}')


def test_a_job_may_use_scratch(tmp_path):
    task = 'template { destination = "a" data = "{{ scratch.Set `a` 1 }}" }'
    assert load_text(tmp_path, job_text(task=task)).job.groups[0].tasks[0].templates


def test_importing_builds_no_parser():
    code = (
        "import sys; from allocward.formats.templates import render, syntax;"
        "print(syntax._parser.cache_info().currsize, {'yaml', 'psutil'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "0 set()\n"
