"""The installed agent, running freely on the real clock while it is killed and stopped."""
