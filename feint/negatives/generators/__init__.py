"""Proposing false captions."""
