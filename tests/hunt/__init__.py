"""`make hunt`: paths through the machine, taken on real Nomad."""
