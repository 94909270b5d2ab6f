from support.docker import docker_node, engine

__all__ = ["docker_node", "engine"]
