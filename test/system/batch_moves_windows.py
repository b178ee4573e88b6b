"""Moves of batch_graph.py's random graphs: grouped, dilated and transposed convolutions and padded pools."""
