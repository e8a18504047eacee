"""One module an engine: its limits, options, hazards and NumPy model."""
