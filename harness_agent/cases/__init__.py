"""Building cases, and checking that cases can be judged."""
