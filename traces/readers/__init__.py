"""Readers turn text into observations. They judge nothing."""
