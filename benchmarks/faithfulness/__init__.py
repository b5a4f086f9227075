"""How faithful walkwise's rules and other explainers are, on ordinary trained models."""
