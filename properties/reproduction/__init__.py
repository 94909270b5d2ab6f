"""From evidence to the steps that explain it, and on to a real supervisor."""
