"""The linear program that a model run is lowered to, and the graph that it speaks of."""
