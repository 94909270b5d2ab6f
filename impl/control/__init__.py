"""How commands reach the agent."""
