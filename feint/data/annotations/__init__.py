"""Reading the files that say what each clip shows."""
