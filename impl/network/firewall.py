"""The rules in iptables.

The plugins' own DEL is not used. It reports success but leaves rules behind once the namespace is
gone, or after an ADD that was cut short, and a plugin that is broken could not run it at all.
"""

import hashlib
from collections.abc import Collection, Sequence

from ...formats.assignment import Port
from .leases import NETWORK
from .programs import run

_FORWARD = "CNI-FORWARD"
_LONGEST_CHAIN = 28


def admin_chain(bridge: str) -> str:
    return f"ALLOCWARD-{bridge}"


async def admit(bridge: str, subnet: str) -> None:
    """Let traffic to mapped ports through, even where forwarding is denied by default."""
    chain = admin_chain(bridge)
    listed = await _listed("filter")
    wanted = f"-N {chain}", _admission(bridge, subnet)
    await _change("filter", [line for line in wanted if line not in listed])


async def stop_admitting(bridge: str, subnet: str) -> None:
    """The chain stays if an operator has put rules of their own in it."""
    chain, ours = admin_chain(bridge), _admission(bridge, subnet)
    listed = await _listed("filter")
    if all(line == ours for line in listed if line.startswith(f"-A {chain} ")):
        await _change("filter", _without_chains(listed, [chain]))
    elif ours in listed:
        await _change("filter", [_deletion(ours)])


async def remove_rules(alloc_id: str, addresses: Collection[str]) -> None:
    """`addresses` must still be leased to it, or their rules may be another's."""
    digest = hashlib.sha512(f"{NETWORK}{alloc_id}".encode()).hexdigest()
    chains = [f"{prefix}{digest}"[:_LONGEST_CHAIN] for prefix in ("CNI-", "CNI-DN-")]
    await _change("nat", _without_chains(await _listed("nat"), chains))
    own = tuple(f"-A {_FORWARD} {side} {ip}/32 " for ip in addresses for side in ("-s", "-d"))
    listed = await _listed("filter")
    await _change("filter", [_deletion(line) for line in listed if line.startswith(own)])


async def first_mapped(ports: Sequence[Port]) -> Port | None:
    """One that is mapped already. No program listens on such a port, so it looks free."""
    rules = [line for line in await _listed("nat") if " -j DNAT " in line] if ports else []
    for port in ports:
        for rule in rules:
            is_here = f" -d {port.ip}/32 " in rule or " -d " not in rule
            if is_here and rule.startswith("-A CNI-DN-") and f" --dport {port.port} " in rule:
                return port
    return None


def _admission(bridge: str, subnet: str) -> str:
    return f"-A {admin_chain(bridge)} -d {subnet} -o {bridge} -j ACCEPT"


def _without_chains(listed: list[str], chains: list[str]) -> list[str]:
    chains = [chain for chain in chains if f"-N {chain}" in listed]
    jumps = tuple(f" -j {chain}" for chain in chains)
    deletions = [_deletion(line) for line in listed if line.endswith(jumps)]
    return deletions + [f"{verb} {chain}" for chain in chains for verb in ("-F", "-X")]


def _deletion(rule: str) -> str:
    return "-D" + rule.removeprefix("-A")


async def _listed(table: str) -> list[str]:
    return (await run("iptables", "--wait", "--table", table, "--list-rules")).splitlines()


async def _change(table: str, lines: list[str]) -> None:
    """All or none."""
    if lines:
        script = "\n".join((f"*{table}", *lines, "COMMIT\n"))
        await run("iptables-restore", "--wait", "--noflush", given=script)
