"""The jobs, each read top to bottom."""
