"""What to use in place of each of Nomad's commands that allocward lacks."""

_CLUSTER = "it is about a cluster, so use `nomad` with your servers"

_INSTEAD = {
    "acl, login": "a lone node has no tokens: only the agent's user and root can use it",
    "action, job action, exec": "use `allocward alloc exec`",
    "agent-info, node, node status": "`allocward status` shows what runs on this node",
    "alloc pause": "use `allocward alloc signal -s SIGSTOP`, and SIGCONT to go on",
    "config": "`allocward agent --config PATH` says what is wrong with a file as it starts",
    "deployment, job deployments": "use `allocward job run -wait`, `status` and `job history`",
    "deployment fail": "use `allocward job revert` to go back to an earlier version",
    "deployment promote, job promote": "a lone node runs no canaries, so there is none to promote",
    "eval, job eval": "a lone node places a job at once; `allocward job run` says why it cannot",
    "fmt": "use `nomad fmt`, which needs no server",
    "help": "use `allocward --help`",
    "init, job init": "use `nomad job init`, which needs no server, or copy a file from examples/",
    "inspect": "use `allocward job inspect`",
    "job allocs": "use `allocward status JOB`",
    "job plan, plan": "use `allocward job validate`; `job history -p` shows what a run changed",
    "job scale, job scaling-events, scaling": "edit the group's `count`, then `allocward job run`",
    "job start, start": "use `allocward job run`, or `job revert` with its current version",
    "job tag": "versions have only numbers; `allocward job history` lists them",
    "license, quota, recommendation, sentinel": "it is part of Nomad Enterprise",
    "logs": "use `allocward alloc logs`",
    "monitor": "the agent logs to its standard error; under systemd, `journalctl -fu allocward`",
    "namespace": "a namespace need not be created: give `-namespace NAME` to any job command",
    "node config, node meta, node pool": "give the agent --servers, --meta or --node-pool",
    "node drain, node eligibility": "use `allocward job stop`, or for a joined node `nomad node`",
    "node identity, node intro, operator, server, setup": _CLUSTER,
    "operator debug": "use `allocward replay` on the events/ folder of the data directory",
    "operator snapshot": "stop the agent, whose tasks run on, and copy state.db and variables.json",
    "plugin, volume": "there is no CSI; offer a directory with `allocward agent --host-volume`",
    "service": "`allocward status ALLOC` shows an allocation's addresses and checks",
    "stop": "use `allocward job stop`",
    "system": "use `allocward gc`",
    "tls": "use `nomad tls`, which needs no server",
    "ui": "there is no web page; use `allocward status`, or for a joined node `nomad ui`",
    "validate": "use `allocward job validate`",
    "var init": "use `allocward var put PATH KEY=VALUE`",
    "var lock": "variables have no locks; `flock` serves on one machine",
    "version": "use `allocward --version`",
}
INSTEAD = {name: text for names, text in _INSTEAD.items() for name in names.split(", ")}


def instead_of(known: list[str], rest: list[str]) -> str | None:
    """The line to print. `known` are the words of our command so far, and `rest` follow them."""
    for count in (2, 1):
        if rest and (name := " ".join([*known, *rest[:count]])) in INSTEAD:
            return f"allocward has no `{name}`: {INSTEAD[name]}."
    return None
