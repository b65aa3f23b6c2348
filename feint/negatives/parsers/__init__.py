"""Finding a caption's actions and objects."""
