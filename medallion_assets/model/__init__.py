"""Tables as values, and the graph that they form. Every front end makes these, and nothing here runs one."""
