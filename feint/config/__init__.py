"""Settings as dataclasses, one module per recipe section. Their docstrings are the help text."""
