"""The real agent, keeper and kernel, with the order of events chosen from outside."""
