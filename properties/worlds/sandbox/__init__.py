"""What the worlds of real processes share: private namespaces, and tasks that obey."""
