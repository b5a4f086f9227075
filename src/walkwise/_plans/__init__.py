"""Reuses the lowering of a model's earlier runs, for as long as it does the same."""
