"""Where files are kept: a local disk, or an object store."""
