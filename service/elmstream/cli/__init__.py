"""Internal. The `elmstream` command."""
