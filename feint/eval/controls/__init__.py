"""Scores that show whether a result needs the video."""
