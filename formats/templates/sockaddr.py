"""`sockaddr`, whose argument is itself a template, over the addresses of the node."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Interface, IPv6Interface, ip_network
from typing import Any

from .. import go_regexp
from .interpreter import BUILT_IN, Interpreter
from .limits import TemplateBudget, TemplateFault
from .printing import joined
from .syntax import parse
from .values import Callee, Struct


@dataclass(frozen=True)
class InterfaceAddress:
    name: str
    address: IPv4Interface | IPv6Interface
    flags: tuple[str, ...]  # Of FLAGS, in that order.
    has_default_route: bool


FLAGS = ("up", "broadcast", "loopback", "pointtopoint", "multicast", "running")

_PRIVATE = "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16"
_NOT_FORWARDED = (
    "0.0.0.0/8 127.0.0.0/8 169.254.0.0/16 192.0.0.0/24 192.0.2.0/24 198.51.100.0/24 203.0.113.0/24 "
    "240.0.0.0/4 ::/127 ::ffff:0:0/96 2001:10::/28 2001:db8::/32 fe80::/10"
)
_RFCS = {
    "1918": _PRIVATE,
    "3927": "169.254.0.0/16",
    "4193": "fc00::/7",
    "6598": "100.64.0.0/10",
    "6890": f"{_PRIVATE} {_NOT_FORWARDED} 100.64.0.0/10 192.88.99.0/24 198.18.0.0/15 "
    "64:ff9b::/96 100::/64 2001::/16 2002::/16 fc00::/7",
}
_Test = Callable[[InterfaceAddress], bool]


def _is_within(networks: str, own: InterfaceAddress) -> bool:
    inner: Any = own.address.network
    outers = [ip_network(network, strict=False) for network in networks.split()]
    return any(outer.version == inner.version and inner.subnet_of(outer) for outer in outers)


def _with_mask(own: InterfaceAddress) -> str:
    return str(own.address.ip if own.address.network.num_addresses == 1 else own.address)


_TYPES = {"ip": (4, 6), "ipv4": (4,), "ipv6": (6,), "unix": ()}
_DEVICE_FLAGS = {flag: flag for flag in ("up", "broadcast", "loopback", "multicast")}
_DEVICE_FLAGS["point-to-point"] = "pointtopoint"
_ADDRESS_FLAGS: dict[str, _Test] = {
    "forwardable": lambda own: not _is_within(_NOT_FORWARDED, own),
    "global unicast": lambda own: not (own.address.ip.is_loopback or own.address.ip.is_link_local),
    "link-local unicast": lambda own: own.address.ip.is_link_local,
    "loopback": lambda own: own.address.ip.is_loopback,
}
_ATTRIBUTES: dict[str, Callable[[InterfaceAddress], object]] = {
    "address": lambda own: own.address.ip,
    "flags": lambda own: "|".join(own.flags) or 0,
    "mask_bits": lambda own: own.address.network.prefixlen,
    "name": lambda own: own.name,
    "netmask": lambda own: own.address.netmask,
    "network": lambda own: own.address.network.network_address,
    "size": lambda own: own.address.network.num_addresses,
    "string": _with_mask,
    "type": lambda own: f"IPv{own.address.version}",
}
_ORDERS: dict[str, Callable[[InterfaceAddress], Any]] = {
    "address": lambda own: (own.address.version, int(own.address.ip)),
    "default": lambda own: not own.has_default_route,
    "name": lambda own: own.name,
    "private": lambda own: not _is_within(_RFCS["6890"], own),
    "size": lambda own: (own.address.version, own.address.network.prefixlen),
    "type": lambda own: own.address.version,
}


class _AddressValue(Struct):
    def __init__(self, own: InterfaceAddress) -> None:
        super().__init__("sockaddr.IfAddr", {"Name": own.name}, text=_with_mask(own))
        self.own = own


_Addresses = list[_AddressValue]


def _chosen(table: dict[str, Any], what: str, name: str) -> Any:
    if name.lower() not in table:
        raise ValueError(f'the {what} "{name}" is not supported, only {", ".join(table)}')
    return table[name.lower()]


def _checked(values: list[Any]) -> _Addresses:
    if not all(isinstance(value, _AddressValue) for value in values):
        raise ValueError("expected a list of interfaces")
    return values


def _has_flags(text: str) -> _Test:
    """Of a device all must hold, but of an address one is enough."""
    names = text.lower().split("|")
    for name in names:
        _chosen(_DEVICE_FLAGS | _ADDRESS_FLAGS, "flag", name)
    flags = {_DEVICE_FLAGS[name] for name in names if name in _DEVICE_FLAGS}
    tests = [_ADDRESS_FLAGS[name] for name in names if name in _ADDRESS_FLAGS]
    return lambda own: (bool(flags) and flags <= {*own.flags}) or any(t(own) for t in tests)


_SELECTORS: dict[str, Callable[[str], _Test]] = {
    "address": lambda pattern: lambda own: go_regexp.search(pattern, _with_mask(own)),
    "flag": _has_flags,
    "flags": _has_flags,
    "name": lambda pattern: lambda own: go_regexp.search(pattern, own.name),
    "network": lambda network: lambda own: _is_within(network, own),
    "rfc": lambda number: lambda own: _is_within(_chosen(_RFCS, "RFC", number), own),
    "size": lambda bits: lambda own: own.address.network.prefixlen == int(bits),
    "type": lambda name: lambda own: own.address.version in _chosen(_TYPES, "type", name),
}


def _filter(selector: str, text: str, values: list[Any], keeps: bool = True) -> _Addresses:
    """As in Nomad, each network or RFC is tried alone, and their results are put together."""
    make = _chosen(_SELECTORS, "selector", selector)
    is_listed = selector.lower() in ("network", "rfc", "type")
    tests = [make(part) for part in (text.split("|") if is_listed else [text])]
    if selector.lower() == "type":
        return [value for value in _checked(values) for test in tests if test(value.own) == keeps]
    return [value for test in tests for value in _checked(values) if test(value.own) == keeps]


def _sort(clauses: str, values: list[Any]) -> _Addresses:
    for clause in reversed([clause.strip() for clause in clauses.split(",")]):
        key = _chosen(_ORDERS, "order", clause.lstrip("+-"))
        ranked = [(key(value.own), value) for value in _checked(values)]
        ranked.sort(key=lambda pair: pair[0], reverse=clause.startswith("-"))
        values = [value for _, value in ranked]
    return values


def _join(attribute: str, separator: str, values: list[Any]) -> str:
    read = _chosen(_ATTRIBUTES, "attribute", attribute)
    return joined((str(read(value.own)) for value in _checked(values)), separator)


def _attribute(name: str, value: object) -> str:
    return _join(name, "", value[:1] if isinstance(value, list) else [value])


def _limit(count: int, values: list[Any]) -> list[Any]:
    if count < 0:
        raise ValueError("the count is negative")
    return values[:count]


def _offset(count: int, values: list[Any]) -> list[Any]:
    if abs(count) > len(values):
        raise ValueError(f"there are only {len(values)} addresses")
    return values[count:]


def _unique(attribute: str, values: list[Any]) -> _Addresses:
    read = _chosen({"address": _with_mask, "name": _ATTRIBUTES["name"]}, "attribute", attribute)
    keys = [read(value.own) for value in _checked(values)]
    return [value for n, value in enumerate(values) if n == 0 or keys[n - 1] != keys[n]]


def _functions(every: _Addresses) -> dict[str, Callee]:
    forwardable = _filter("flag", "forwardable", every)

    def default() -> _Addresses:
        if not (found := [value for value in every if value.own.has_default_route]):
            raise ValueError("the node has no default route")
        return found

    def usable(is_private: bool) -> _Addresses:
        ordered = _sort("default,type,size", _filter("flag", "up", forwardable))
        return _filter("rfc", "6890", ordered, is_private)

    def ips(values: _Addresses, most: int | None = None) -> str:
        return _join("address", " ", _sort("type,size", values)[:most])

    return {
        "GetAllInterfaces": (lambda: every,),
        "GetDefaultInterfaces": (default,),
        "GetInterfaceIP": (lambda name: ips(_filter("name", name, forwardable), 1), str),
        "GetInterfaceIPs": (lambda name: ips(_filter("name", name, every)), str),
        "GetPrivateIP": (lambda: _attribute("address", usable(True)),),
        "GetPrivateIPs": (lambda: ips(_filter("rfc", "6890", forwardable)),),
        "GetPrivateInterfaces": (lambda: usable(True),),
        "GetPublicIP": (lambda: _attribute("address", usable(False)),),
        "GetPublicIPs": (lambda: ips(_filter("rfc", "6890", every, keeps=False)),),
        "GetPublicInterfaces": (lambda: usable(False),),
        "attr": (_attribute, str, object),
        "exclude": (functools.partial(_filter, keeps=False), str, str, list),
        "include": (_filter, str, str, list),
        "join": (_join, str, str, list),
        "limit": (_limit, int, list),
        "offset": (_offset, int, list),
        "sort": (_sort, str, list),
        "unique": (_unique, str, list),
    }


def sockaddr(
    words: Sequence[str], addresses: Sequence[InterfaceAddress], budget: TemplateBudget
) -> str:
    every = [_AddressValue(own) for own in addresses]
    functions = _functions(every)
    try:
        parsed = parse(f"{{{{ {joined(words, ' ')} }}}}")
        for name in parsed.functions:
            if name not in functions and name not in BUILT_IN:
                raise ValueError(f'its function "{name}" is not supported')
        return Interpreter(parsed, functions, budget, error_on_missing_key=True).run(dot=every)
    except TemplateFault as fault:  # Its line is not one of the outer template's.
        raise ValueError(fault.cause) from None
