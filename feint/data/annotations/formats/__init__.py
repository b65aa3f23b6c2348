"""Each kind of file as a `Table`. Nothing here knows what a column means."""
