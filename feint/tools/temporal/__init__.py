"""Frame embeddings learned from the frames around them, with no labels."""
