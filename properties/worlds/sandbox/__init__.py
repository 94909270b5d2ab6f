"""What the worlds of real processes share: private namespaces, and fake tasks."""
