"""Choosing which proposals to keep."""
