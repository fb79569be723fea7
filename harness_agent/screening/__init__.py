"""`filter`: which videos to accept, and why not."""
