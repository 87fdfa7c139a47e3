"""The fault harness's long run, and the proof that it can fail."""
