"""What an inspection found, as JSON that doubles as a baseline."""
