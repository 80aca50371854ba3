"""What stands behind `clarrays.random`."""
