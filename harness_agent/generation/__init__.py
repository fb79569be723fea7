"""Running a user's world model on cases, through a command adapter."""
