"""The Python front end: the decorators, `ma.Files`, and running a user's function."""
