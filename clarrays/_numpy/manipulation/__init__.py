"""Reshaping, joining, repeating and editing arrays."""
