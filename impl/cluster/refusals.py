"""The likely cause behind the few words with which a server turns a node away."""

from .rights import DENIED
from .servers import Servers

_OWN_CERTIFICATE = (
    "this node's certificate has probably expired, is from another CA, or is no -client "
    "certificate of this region; renew the files and send the agent SIGHUP"
)
_ANY_TIME = {
    "No path to region": "the servers are in another region; see --region",
    "secret ID does not match": "the servers know this node's ID with another secret; purge it",
    "keyring has not been initialized": "the servers are still starting",
    "No cluster leader": "too few of the servers reach each other to elect one",
    "node not found": "the node was purged or collected, and will register again",
    "not allowed to update allocs": "the servers took the node for down, until its next heartbeat",
    "can't find method": "these servers probably run a release that allocward does not know",
    "Hostname mismatch": "see --region; the servers need a -server certificate of that region",
    "is refused: certificate has expired": "renew the server's, or check this machine's clock",
    "is refused: certificate is not yet valid": "check this machine's clock",
    "certificate is refused": "the CA file probably lacks the CA that signed it",
    "_ALERT_": _OWN_CERTIFICATE,
}
_WHY_DENIED = (
    "the servers probably no longer know this node, as after a purge or a restored snapshot, "
    "or its certificate is no -client certificate of this region"
)


def explained(cause: str, servers: Servers) -> str:
    hint = _hint(cause, servers)
    return f"{cause} ({hint})" if hint else cause


def _hint(cause: str, servers: Servers) -> str | None:
    if cause.endswith(DENIED) and servers.has_answered:
        return _WHY_DENIED
    # A connection that once worked closes or goes silent for other reasons.
    if not servers.has_answered:
        if "gone silent" in cause:
            return "is this the RPC port, usually 4647?"
        if "closed the connection" in cause or "reset by peer" in cause:
            if servers.has_tls:
                return f"unless the servers use no TLS, {_OWN_CERTIFICATE}"
            return "if the servers use TLS, they need a -client certificate"
    return next((hint for text, hint in _ANY_TIME.items() if text in cause), None)
