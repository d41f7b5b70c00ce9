"""What `/metrics` says, and what users did between two readings of it."""
