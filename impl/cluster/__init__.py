"""The control plane that is a real Nomad cluster: this node as a client of its servers."""
