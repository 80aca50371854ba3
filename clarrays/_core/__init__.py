"""The array, its storage and layout, and the one door that every operation passes through."""
