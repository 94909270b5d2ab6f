"""Why each troubled task is stuck or failing, in Nomad's own words, and what to do next."""
