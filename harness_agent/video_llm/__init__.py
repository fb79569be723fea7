"""Evaluating models that understand video: general tasks, paragraph descriptions and positional bias."""

CONTEXTS = ("multi-video", "long-video", "interleaved", "text", "template", "frame-list", "joined")
"""What may surround a probe. They are named here so that `--help` needs to import nothing more."""
