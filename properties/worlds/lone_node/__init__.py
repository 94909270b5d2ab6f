"""The real embedded control plane and the real agent, on a simulated clock, host and store."""
