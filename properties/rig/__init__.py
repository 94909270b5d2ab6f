"""The Linux world: real supervisors and real processes, in private namespaces."""
