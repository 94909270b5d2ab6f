"""Readers turn files and streams into observations. They conclude nothing."""
