"""Splits, metrics, comparisons and tuning."""
