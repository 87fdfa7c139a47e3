"""Internal. Everything that touches Redis. Knows no mathematics."""
