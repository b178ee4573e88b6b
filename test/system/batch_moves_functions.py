"""Moves of batch_graph.py's random graphs: elementwise functions, logic and random draws."""
