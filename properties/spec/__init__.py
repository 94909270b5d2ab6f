"""The tables as a document: described once as data, then written in each format."""
