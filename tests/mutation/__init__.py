"""Small wrong versions of the machines, to learn whether the invariants would notice."""
