"""The keeper: the parent of every task. It uses the standard library and this folder alone."""
