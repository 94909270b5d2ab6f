"""Has Nomad been known to do this? These heuristics suspect, and never prove."""
