"""Datasets as WebDataset shards: writing and reading them."""
