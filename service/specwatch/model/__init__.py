"""Results, reports and settings: plain data that everything may import."""
