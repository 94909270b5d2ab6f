from support.docker import docker_node, engine
from support.supervised import idle_node, node

__all__ = ["docker_node", "engine", "idle_node", "node"]
