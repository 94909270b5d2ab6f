"""From a job file to a checked job: the schema, its two readers, and the rules."""
