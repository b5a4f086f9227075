"""Which fragments drive a model's predictions across a data set."""
