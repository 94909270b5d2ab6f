"""Templates that follow their data: where the data comes from, and who renders again."""
