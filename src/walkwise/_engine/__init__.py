"""Runs a program under a rule: once forwards, then backwards for each question."""
