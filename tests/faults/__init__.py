"""The fault harness. `harness.run` is the way in; docs/guarantees.md says what it checks."""
