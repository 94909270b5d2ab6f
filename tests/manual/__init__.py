"""The manual is true: its commands run, its output is real, and its links lead somewhere."""
