"""Using a model: an index of a folder's videos, and searches in it."""
