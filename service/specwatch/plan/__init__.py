"""The input and output of `specwatch plan`: configs and launch lines in, a report out."""
