"""Flow, grid and map as one type, with pure conversions and generators."""
