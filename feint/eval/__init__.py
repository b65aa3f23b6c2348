"""Retrieval and RCAD scores, their controls, and the report."""
