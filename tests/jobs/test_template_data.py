"""Templates that read Nomad's services and variables."""

import pytest

from allocward.formats.job_parts import Template
from allocward.formats.templates.queries import DataQuery
from allocward.formats.templates.render import render, template_faults
from allocward.properties.lab.nomad import wait_for
from support.templates import rendered, rendered_by, rendering_agent

STAMPS = {"CreateIndex": 1, "ModifyIndex": 2, "CreateTime": 3, "ModifyTime": 4}
VARIABLE = {"Namespace": "default", "Path": "a", "Items": {"key": "hunter2"}, **STAMPS}
OWNER = {"Namespace": "default", "NodeID": "n", "Datacenter": "dc1", "JobID": "j", "AllocID": "a"}
WEB = {"ID": "1", "ServiceName": "web", "Tags": None, "Address": "10.0.0.1", "Port": 80, **OWNER}


def run(text, answers):
    return render(Template(), text, {}.get, data=answers)


def test_answers_lead_to_more_queries_until_nothing_is_missing():
    text = "{{ range nomadServices }}{{ (index (nomadService .Name) 0).Port }}{{ end }}"
    every, web = DataQuery("services"), DataQuery("service", "web")
    assert run(text, {}) == (None, (every,), (every,))
    assert run(text, {every: [WEB]}) == (None, (every, web), (web,))
    assert run(text, {every: [WEB], web: [WEB]}) == ("80", (every, web), ())
    with pytest.raises(ValueError, match="line 1: index: the index 0 is out of range"):
        run(text, {every: [WEB], web: []})


@pytest.mark.parametrize(
    ("call", "query", "when_empty"),
    [
        ('nomadService "v1.web@eu"', DataQuery("service", "web", region="eu"), "[]"),
        ('nomadService 2 "key" "web"', DataQuery("service", "web"), "[]"),
        ('nomadServices "@eu"', DataQuery("services", region="eu"), "[]"),
        ('nomadVar " /a/b.c/"', DataQuery("variable", "a/b.c"), None),
        ('nomadVarExists "a@prod.eu"', DataQuery("variable", "a", "prod", "eu"), "false"),
        ('nomadVarList "/a/@*"', DataQuery("variables", "a/", "*"), "[]"),
        ("nomadVarListSafe", DataQuery("variables"), None),
    ],
)
def test_a_function_waits_for_its_answer_and_some_for_a_row(call, query, when_empty):
    text = f"{{{{ {call} }}}}"
    assert run(text, {}) == (None, (query,), (query,))
    assert run(text, {query: []}) == (when_empty, (query,), () if when_empty else (query,))
    assert template_faults(Template(data=text)) == []


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ("parseInt .key.Value", "parseInt failed; the cause is left out"),
        (".key.Value | toUpper | parseBool", "parseBool failed"),
        ("executeTemplate .key.Value", "executeTemplate failed"),
        ("sockaddr .key.Value", "sockaddr failed"),
        ('nomadService (print .key " !")', "nomadService failed"),
        ('sprig_fail (print "bad " .key)', "sprig_fail: bad [redacted]"),
        ("toUpper .key", "not dependency.NomadVarItem; its text is in .Value"),
    ],
)
def test_no_error_shows_a_variables_value(action, message):
    text = f'{{{{ with nomadVar "a" }}}}\n{{{{ {action} }}}}{{{{ end }}}}'
    with pytest.raises(ValueError, match=r"^line 2: ") as caught:
        run(text, {DataQuery("variable", "a"): [VARIABLE]})
    assert message in str(caught.value)
    assert "hunter" not in str(caught.value).lower()


class FromNomad:
    """It reverses the rows, since their order must not matter."""

    def __init__(self, nomad):
        self.nomad = nomad

    def get(self, query):
        where = f"namespace={query.namespace or 'default'}"
        if query.kind == "services":
            return self.nomad.api("/v1/services")[0]["Services"][::-1]
        if query.kind == "service":
            return self.nomad.api(f"/v1/service/{query.name}")[::-1]
        rows = self.nomad.api(f"/v1/vars?prefix={query.name}&{where}")[::-1]
        if query.kind == "variables":
            return rows
        paths = [row["Path"] for row in rows if row["Path"] == query.name]
        return [self.nomad.api(f"/v1/var/{path}?{where}") for path in paths]


def _serving_group(name, count, tags):
    service = {"Name": "web", "Provider": "nomad", "PortLabel": "http", "Tags": tags}
    task = {"Name": "t", "Driver": "raw_exec", "Config": {"command": "sleep", "args": ["600"]}}
    return {
        "Name": name,
        "Count": count,
        "Networks": [{"DynamicPorts": [{"Label": "http"}]}],
        "Services": [service, service | {"Name": f"only-{name}", "Tags": None}],
        "Tasks": [task | {"Resources": {"CPU": 1, "MemoryMB": 64}}],
    }


EACH = "{{ range SOURCE }}{{ .Address }}:{{ .Port }} {{ end }}"
SERVICES = [
    *(
        EACH.replace("SOURCE", f"nomadService {arguments}")
        for arguments in (
            *('"web"', '"z.web"', '"v=1.2.web"', '"no.web"', '"web@global"', '"none"', '"only-b"'),
            *(f'{count} "{key}" "web"' for count in (0, 2, 9) for key in ("a", "b", "é")),
            *('3 "a" "z.web"', '"a b"', '""', "1", '1 "web"', '"1" "a" "web"'),
        )
    ),
    '{{ range nomadService "web" }}{{ . }} {{ printf "%+v %T %d" . . .Port }}{{ end }}',
    '{{ range nomadService "web" }}{{ .Tags | join "," }}{{ contains "z" .Tags }}{{ end }}',
    '{{ nomadService "web" | toJSON }}{{ nomadService "none" | toJSON }}',
    '{{ nomadService "only-a" | toYAML }}{{ nomadService "only-a" | toJSON }}',
    '{{ with nomadService "web" }}{{ len . }} {{ (index . 0).Port | add 1 }}{{ end }}',
    '{{ range nomadService "web" }}{{ .Colour }}{{ end }}',
    '{{ nomadServices | toJSON }}{{ nomadServices "@global" | len }}',
    "{{ range nomadServices }}{{ .Name }}{{ .Tags }}{{ nomadService .Name | len }}{{ end }}",
    '{{ nomadServices "web" }}',
]
VARIABLES = [
    *(
        f'{{{{ with nomadVar "app/db" }}}}{text}{{{{ end }}}}'
        for text in (
            '{{ .user }} {{ .user.Key }} {{ .user.Value | toUpper }}{{ index . "a-b" }}{{ len . }}',
            '[{{ .none }}{{ .none.Value }}{{ index . "none" }}]{{ if .none }}set{{ end }}',
            "{{ range $k, $v := . }}{{ $k }}={{ $v }} {{ .Key }} {{ .Metadata.Path }};{{ end }}",
            "{{ .Keys }}{{ .Values }}{{ .Tuples }}{{ range .Tuples }}{{ .K }}={{ .V }}{{ end }}",
            '{{ .ItemsMap }}{{ sprig_hasKey .ItemsMap "user" }}{{ .Keys | join "," }}',
            '{{ . }} {{ print . }} {{ printf "%s %q %5v %T %T" .user .user .user . .user }}',
            "{{ toJSON . }}{{ toJSON .user }}{{ toJSON .Tuples }}{{ toJSON .Metadata }}",
            "{{ toJSONPretty .Parent }}{{ .Parent.Items.user }}{{ .user.Parent.Metadata }}",
            "{{ toYAML . }}{{ toYAML .Metadata }}{{ toYAML .Parent }}{{ toYAML .ItemsMap }}",
            "{{ with .Metadata }}{{ . }} {{ .Namespace }} {{ .CreateIndex }} {{ .ModifyTime }}"
            ' {{ printf "%d %s" .CreateTime .CreateTime }} {{ .ModifyTime.Time.Unix }}'
            ' {{ .CreateTime.Time.UTC.Format "2006-01-02 15:04:05.000" }}'
            " {{ gt .ModifyIndex 1 }} {{ toJSON .CreateTime.Time }}{{ end }}",
            '{{ eq .user.Value "kit" }} {{ eq .user .user }}{{ eq .user .port }}{{ .user.String }}',
            "{{ .user | sprig_quote }} {{ .user | sprig_toString | len }} {{ urlquery .user }}",
            '{{ .none | sprig_default "d" }} {{ .none.Value | sprig_default "d" }}',
            "{{ .port | sprig_int }} {{ .port.Value | parseInt }}",
            '{{ eq .user "kit" }}',
            "{{ .user | toUpper }}",
        )
    ),
    '{{ with nomadVar " /app/db/" }}{{ .user }}{{ end }}{{ with nomadVar "" }}x{{ end }}',
    '{{ with nomadVar "app/db@other.global" }}{{ .user }} {{ .Metadata.Namespace }}{{ end }}',
    '{{ nomadVar "a@b@c" }}',
    '{{ nomadVarExists "app/db" }} {{ nomadVarExists "app" }} {{ nomadVarExists "" }}',
    '{{ nomadVarList }}{{ nomadVarList "/" }}{{ nomadVarList "ap" }}{{ nomadVarList "no" }}',
    '{{ range nomadVarList "app@*" }}{{ .Namespace }}:{{ . }} {{ end }}',
    '{{ nomadVarListSafe "app/" | toJSON }}{{ nomadVarList "no" | toJSON }}',
    "{{ range nomadVarList }}{{ with nomadVar .Path }}{{ .Keys }}{{ end }}{{ end }}",
    '{{ nomadVarList "a" "b" }}',
]


@pytest.mark.slow
@pytest.mark.nomad
def test_services_and_variables_are_rendered_as_by_nomad(tmp_path):
    with rendering_agent(tmp_path / "nomad") as nomad:
        nomad.api("/v1/namespace/other", {"Name": "other"})
        for namespace, path, items in (
            ("default", "app/db", {"user": "kit", "port": "5432", "a-b": '<é "x"\n'}),
            ("default", "app/a", {"k": "v"}),
            ("default", "zone", {"z": ""}),
            ("other", "app/db", {"user": "ash"}),
        ):
            nomad.api(f"/v1/var/{path}?namespace={namespace}", {"Items": items})
        groups = [_serving_group("a", 2, ["z", "v=1.2"]), _serving_group("b", 3, ["b"])]
        nomad.api("/v1/jobs", {"Job": {"ID": "web", "TaskGroups": groups}})

        def counts():
            return [len(nomad.api(f"/v1/service/{name}")) for name in ("web", "only-a", "only-b")]

        wait_for(lambda: counts() == [5, 2, 3], "the services")
        ours = {text: rendered(text, data=FromNomad(nomad)) for text in SERVICES + VARIABLES}
        theirs = rendered_by(nomad, [{"EmbeddedTmpl": text} for text in ours], ours.values())
    assert ours[SERVICES[0]].count("127.0.0.1:") == 5
    assert sum(text is None for text in theirs) == 11  # Those that are written to fail.
    assert [row for row in zip(ours.items(), theirs, strict=True) if row[0][1] != row[1]] == []
