"""What the benchmarks share: servers, a log with a history, load, and clocks."""
