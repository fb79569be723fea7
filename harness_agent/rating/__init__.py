"""Blind pairs for people to rate, and how far the scores agree with them."""
