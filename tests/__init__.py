"""A package, so that a `tests` that some library installs can't shadow it."""
