from support.supervised import idle_node, node

__all__ = ["idle_node", "node"]
