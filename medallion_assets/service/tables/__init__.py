"""All that the page of one table shows, on the server and in the report. No engine is started."""
