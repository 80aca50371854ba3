"""Making arrays: from data, from a shape, and from ranges and grids."""
