"""The ways to declare a pipeline. Each front end builds the same values, which `model` defines."""
