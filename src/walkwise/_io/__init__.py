"""Reads users' data sets and models."""
