"""Vision tools: arrays in, measurements out, no verdicts."""
