"""The benchmark's sections, and what they share."""
