"""Rendered worlds whose truth is known, and faults to plant in any clip."""
