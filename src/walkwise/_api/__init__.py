"""What users call: `explain`, and its result."""
