"""`serve`: watches servers around the clock, and decides when to inspect them again."""
