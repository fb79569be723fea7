"""`skills improve`: find gaps, propose changes, and keep those that prove themselves on unseen examples."""
