"""`clarrays.optimize`: least squares and minimisation."""
