"""Replay, as a pipeline: readers, histories, conformance, signatures, reports."""
