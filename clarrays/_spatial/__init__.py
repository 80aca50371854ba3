"""`clarrays.spatial`: distances between points."""
