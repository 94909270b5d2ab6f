"""What a token's ACL policies allow, as far as a node is ever asked."""

import fnmatch
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from .hcl1 import Hcl1Item, read_hcl1
from .source import Source

_DENY = "deny"
_READ = {"read-job"}
_WRITE = _READ | {"submit-job", "read-logs", "read-fs", "alloc-exec", "alloc-lifecycle"}
_NAMESPACE_POLICIES = {_DENY: {_DENY}, "read": _READ, "write": _WRITE}


class Right(NamedTuple):
    """Any one of these will do: capabilities in a namespace, or else policies for `node`."""

    any_of: tuple[str, ...]
    in_namespace: bool = True

    def __str__(self) -> str:
        names = " or ".join(self.any_of)
        return f"{names} in the allocation's namespace" if self.in_namespace else f"node {names}"


@dataclass(frozen=True)
class Grants:
    everything: bool = False
    namespaces: Mapping[str, set[str]] = field(default_factory=dict)  # by name or by pattern
    node: frozenset[str] = frozenset()

    @classmethod
    def of_policies(cls, rules: Mapping[str, str], more: Iterable[tuple[str, str]] = ()) -> Self:
        """From each policy's text, by its name, and `more` pairs of a namespace and a capability.

        Raises InputError for a policy that cannot be read.
        """
        namespaces: dict[str, set[str]] = defaultdict(set)
        for namespace, capability in more:
            namespaces[namespace].add(capability)
        node = set()
        for name, text in rules.items():
            policy = read_hcl1(Source(f"policy {name}", text))
            for rule in (rule for block in policy.inside("namespace") for rule in block.inside()):
                namespaces[rule.key] |= _NAMESPACE_POLICIES.get(_last_policy(rule), set())
                for listed in rule.inside("capabilities"):
                    namespaces[rule.key] |= {each.text() for each in listed.elements()}
            node.add(_last_policy(*policy.inside("node")))
        return cls(namespaces=dict(namespaces), node=frozenset(node))

    def allow(self, right: Right, namespace: str) -> bool:
        held = self._capabilities(namespace) if right.in_namespace else self.node
        return self.everything or (_DENY not in held and not held.isdisjoint(right.any_of))

    def _capabilities(self, namespace: str) -> set[str]:
        """One rule counts: that of the very name, or else of the pattern that spells most of it."""
        if namespace in self.namespaces:
            return self.namespaces[namespace]
        patterns = sorted(p for p in self.namespaces if fnmatch.fnmatchcase(namespace, p))
        # Of equally close patterns, Nomad takes the last in order.
        closest = max(reversed(patterns), key=lambda p: len(p.replace("*", "")), default=None)
        return set() if closest is None else self.namespaces[closest]


def _last_policy(*blocks: Hcl1Item) -> str:
    return ["", *(item.text() for block in blocks for item in block.inside("policy"))][-1]
