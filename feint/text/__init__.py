"""English: words, their forms and their meanings."""
