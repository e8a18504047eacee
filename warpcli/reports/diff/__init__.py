"""Views of what `diff` and `compare` found."""
