"""Metrics, gates, causes and bounds."""
