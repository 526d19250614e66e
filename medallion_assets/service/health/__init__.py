"""Whether each table is healthy, and if not, why. `medallion status`, the web pages and the report all go by this."""
