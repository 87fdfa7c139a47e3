"""Real processes and small data sets, for the tests and the benchmarks."""
