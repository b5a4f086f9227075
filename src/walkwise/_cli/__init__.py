"""The `walkwise` command."""
