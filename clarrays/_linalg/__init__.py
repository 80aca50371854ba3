"""What stands behind `clarrays.linalg`."""
