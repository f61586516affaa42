"""The rows of the benchmark. Each is a function from Options to its tables."""
