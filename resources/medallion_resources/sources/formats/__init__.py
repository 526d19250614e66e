"""One reader for each file format. Every reader gives a file's records as columns of text."""
