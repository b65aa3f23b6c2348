"""A long recording as labelled time segments, from little training data."""
