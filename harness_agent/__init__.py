"""Scores world-model rollouts, with an Evidence Tree behind every score."""

__version__ = "0.1.0"
