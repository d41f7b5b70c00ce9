"""What specwatch remembers across restarts, in SQLite."""
