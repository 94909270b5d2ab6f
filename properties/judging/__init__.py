"""Judges of the invariants. They read facts about a world, and know nothing of its faults."""
