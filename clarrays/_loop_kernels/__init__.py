"""Compiles a whole loop, or a run of small operations, into one kernel."""
