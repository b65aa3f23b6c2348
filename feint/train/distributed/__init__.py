"""Starting several ranks, and keeping them in step."""
