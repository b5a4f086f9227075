"""Questions about all walks at once."""
