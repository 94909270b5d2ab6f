"""An allocation's own network, in bridge mode."""
