"""Reasoning that several checks share."""
