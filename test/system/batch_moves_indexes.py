"""Moves of batch_graph.py's random graphs: indexes, scans and recurrent layers."""
