"""The pages on which a person writes or answers questions."""
