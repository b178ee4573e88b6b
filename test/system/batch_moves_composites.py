"""Moves of batch_graph.py's random graphs: gathers, Einsum, resizing, norms and losses."""
