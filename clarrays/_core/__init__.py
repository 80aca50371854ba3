"""The array, its storage and layout, and `bind`, which every operation passes through."""
