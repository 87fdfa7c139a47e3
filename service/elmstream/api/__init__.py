"""Internal. Thin HTTP routes over the use cases."""
