"""Evaluating models that understand video: general tasks, paragraph descriptions and positional bias."""
