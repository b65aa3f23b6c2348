"""The stages of a recipe, and the commands that chain them."""
