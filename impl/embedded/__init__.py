"""The control plane for this node alone."""
