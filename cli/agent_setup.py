"""The agent's settings: its flags, over Nomad's configuration files, over the defaults."""

import argparse
import dataclasses
import logging
import os
import re
import ssl
from pathlib import Path
from typing import NamedTuple

from ..formats.errors import InputError
from ..impl import fingerprint
from ..impl.cluster import options
from ..impl.cluster.options import Cluster
from ..impl.cluster.tls import TlsFile, load_tls
from ..impl.supervisor import Settings
from . import agent_offers, agent_options
from .agent_log import LEVELS

# By flag, the setting that stands in for it.
_SETTINGS = {
    "name": "name",
    "region": "region",
    "datacenter": "datacenter",
    "log_level": "log_level",
    "node_class": "client.node_class",
    "node_pool": "client.node_pool",
    "network_interface": "client.network_interface",
    "tls_ca": "tls.ca_file",
    "tls_cert": "tls.cert_file",
    "tls_key": "tls.key_file",
}
_TLS_FLAGS = ("tls_ca", "tls_cert", "tls_key")


class AgentSetup(NamedTuple):
    settings: Settings
    cluster: Cluster | None  # None: the embedded control plane
    log_level: int
    remarks: list[str]


class _Given(NamedTuple):
    by: str  # the flag or the line, for messages
    text: str


def read_setup(args: argparse.Namespace) -> AgentSetup:
    """Reads every file anew. Raises InputError."""
    settings = agent_options.settings(args)
    given = {
        flag: _Given(_spelled(flag), value)
        for flag in _SETTINGS
        if (value := getattr(args, flag)) is not None
    }
    servers = None if args.servers is None else options.addresses(args.servers)
    meta, reserved, checks_name, offers = {}, options.Reserved(), True, settings.offers
    remarks: list[str] = []
    remote_exec = True
    if args.config:
        from ..impl.cluster.agent_config import NO_REMOTE_EXEC, AgentConfig

        config = AgentConfig(args.config)
        config.refuse_nomads_folders(settings.data_dir)
        for flag, name in _SETTINGS.items():
            is_wanted = flag not in _TLS_FLAGS or config.is_on("tls.rpc")
            if flag not in given and is_wanted and (item := config.setting(name)):
                given[flag] = _Given(f"{item.at}: {item.key}", item.text())
        servers = servers or config.servers() or None
        if servers is None and not config.suits_a_lone_node():
            raise InputError(
                "the configuration names no server's address in client.servers or "
                "client.server_join, and allocward asks neither Consul nor a cloud: give --servers"
            )
        if config.is_on("tls.rpc") and given.keys().isdisjoint(_TLS_FLAGS):
            raise InputError("tls.rpc is on, but there is no ca_file, cert_file or key_file")
        meta, reserved = config.meta(), config.reserved()
        offers, remarks = agent_offers.configured(config, settings.data_dir)
        remarks[:0] = config.remarks(args.docker) if servers else config.remarks_when_alone()
        checks_name = config.checks_server_name()
        remote_exec = not config.is_on(NO_REMOTE_EXEC)

    _check(given)
    texts = {flag: each.text for flag, each in given.items()}
    settings = dataclasses.replace(
        settings,
        name=texts.get("name"),
        region=texts.get("region", Settings.region),
        datacenter=texts.get("datacenter", Settings.datacenter),
        node_class=texts.get("node_class", Settings.node_class),
        node_pool=texts.get("node_pool", Settings.node_pool),
        network_interface=texts.get("network_interface", Settings.network_interface),
        meta=meta | dict(args.meta),
        max_finished=args.max_finished,
        offers=agent_offers.with_flags(offers, args, settings.data_dir),
    )
    level = LEVELS[texts["log_level"].upper()] if "log_level" in texts else logging.INFO
    if servers is None:
        if not given.keys().isdisjoint(_TLS_FLAGS):
            raise InputError("the --tls flags are for a cluster, so they need --servers")
        if args.client_intro_token:
            raise InputError(f"{options.INTRO_FLAG} is for a cluster, so it needs --servers")
        return AgentSetup(settings, None, level, remarks)
    if not re.fullmatch(r"[\w-]{1,63}(\.[\w-]{1,63})*", settings.region, re.ASCII):
        raise InputError(f"{given['region'].by} {settings.region!r} is not a region's name")
    # As in Nomad, the variable wins over the flag.
    token = os.environ.get(options.INTRO_VARIABLE) or args.client_intro_token or ""
    tls = _tls(given, checks_name)
    cluster = Cluster(
        tuple(dict.fromkeys(servers)), settings.region, tls, reserved, token.strip(), remote_exec
    )
    return AgentSetup(settings, cluster, level, remarks)


def _check(given: dict[str, _Given]) -> None:
    if (level := given.get("log_level")) and level.text.upper() not in LEVELS:
        raise InputError(f"{level.by} {level.text!r} is not one of {', '.join(LEVELS)}")
    if pool := given.get("node_pool"):
        if not re.fullmatch(r"[\w-]{1,128}", pool.text, re.ASCII):
            raise InputError(f"{pool.by} {pool.text!r} must be 1 to 128 letters, digits, - or _")
        if pool.text == "all":
            raise InputError(f"{pool.by} cannot be 'all', which in a job means every pool")
    if (interface := given.get("network_interface")) and interface.text:
        if "{{" in interface.text:
            raise InputError(
                f"{interface.by} is a template, which allocward does not evaluate: "
                "name the interface with --network-interface"
            )
        try:
            fingerprint.network(interface.text)
        except InputError as error:
            raise InputError(f"{interface.by}: {error}") from None


def _tls(given: dict[str, _Given], checks_name: bool) -> ssl.SSLContext | None:
    if given.keys().isdisjoint(_TLS_FLAGS):
        return None
    for flag in _TLS_FLAGS:
        if flag not in given:
            raise InputError(
                f"{_spelled(flag)} is missing: mutual TLS needs --tls-ca, --tls-cert and "
                "--tls-key, or with --config a tls block with rpc = true and its three files"
            )
    ca, certificate, key = (TlsFile(given[f].by, Path(given[f].text)) for f in _TLS_FLAGS)
    return load_tls(ca, certificate, key, checks_name)


def _spelled(flag: str) -> str:
    return f"--{flag.replace('_', '-')}"
