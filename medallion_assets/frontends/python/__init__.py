"""The Python front end: the decorators, `ma.Files`, running a user's function, and the digests of its code."""
