"""`clarrays.integrate`: initial value problems."""
