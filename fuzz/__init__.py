"""Fuzzing of everything that parses a file. See docs/limits.md."""
