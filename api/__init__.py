"""The public Python API. Every other module is private."""
