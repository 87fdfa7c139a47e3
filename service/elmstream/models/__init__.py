"""Internal. The use cases that join tables, learning and the store. Knows no HTTP."""
