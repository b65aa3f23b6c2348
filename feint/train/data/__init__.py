"""From a dataset's clips to the batches of each step."""
