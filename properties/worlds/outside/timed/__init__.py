"""Monitors for what can be seen from outside only roughly in time, and without a supervisor's help.

Those of `model/invariants/` need its commits, its registrations and an exact clock. These read the
starts, signals and ends of processes, beside what the rig did. Where the evidence leaves two
readings, they take the one in which the supervisor is right.
"""
