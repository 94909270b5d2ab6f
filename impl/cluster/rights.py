"""Asking the servers what a caller's token may do. Nothing is kept, so a revocation holds at once.

The servers check a user's rights too, but they pass on any request that bears a node's secret.
"""

from ...formats.acl_policy import Grants
from ...formats.errors import InputError
from .servers import CALL_SECONDS, CallFailed, CallRefused, Servers
from .wire import Message

DENIED = "Permission denied"  # Nomad answers 403 to an error that ends in these words.
_NO_ACLS = "ACL support disabled"


async def grants_of(servers: Servers, token: str) -> Grants:
    """Raises InputError if they cannot be learnt."""
    try:
        if not await _has_acls(servers):
            return Grants(everything=True)
        return await _ask(servers, token)
    except (CallFailed, InputError) as error:
        cause = str(error)
    except (LookupError, TypeError, AttributeError):
        cause = "the servers' answer has an unknown form"
    raise InputError(f"the node cannot learn the token's rights ({cause}): {DENIED}")


async def _has_acls(servers: Servers) -> bool:
    """Asked without the caller's token, so that no caller has a say in the answer."""
    try:
        await servers.call("ACL.GetPolicies", AuthToken="", Names=[])
    except CallRefused as refusal:
        return not str(refusal).endswith(_NO_ACLS)
    return True


async def _ask(servers: Servers, token: str) -> Grants:
    async def ask(method: str, **arguments: object) -> Message:
        return await servers.call(f"ACL.{method}", CALL_SECONDS, AuthToken=token, **arguments)

    # The servers refuse a token that is unknown or has expired.
    identity = (await ask("WhoAmI"))["Identity"]
    if acl_token := identity.get("ACLToken"):
        if acl_token["Type"] == "management":
            return Grants(everything=True)
        names = list(acl_token.get("Policies") or ())
        if role_ids := [role["ID"] for role in acl_token.get("Roles") or ()]:
            roles = (await ask("GetRolesByID", ACLRoleIDs=role_ids)).get("ACLRoles") or {}
            names += (link["Name"] for role in roles.values() for link in role["Policies"] or ())
        answer = await ask("GetPolicies", Names=sorted(set(names)))
    elif (identity.get("Claims") or {}).get("AllocationID"):  # A task's workload identity.
        answer = await ask("GetClaimPolicies")
    else:  # A node's secret, its identity or its introduction token.
        return Grants()
    policies = answer.get("Policies") or {}
    rules = {name: each.get("Rules") or "" for name, each in policies.items()}
    # What `policy = "scale"` stands for has grown by 1.11. Only a token may ask the servers.
    more: list[tuple[str, str]] = []
    for name in (name for name, text in rules.items() if acl_token and '"scale"' in text):
        expanded = (await ask("GetPolicy", Name=name))["Policy"]["RulesJSON"]
        for rule in expanded.get("Namespaces") or ():
            more += ((rule["Name"], capability) for capability in rule.get("Capabilities") or ())
    return Grants.of_policies(rules, more)
