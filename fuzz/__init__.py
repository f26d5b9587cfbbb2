"""Fuzzing every parser: `make fuzz`."""
