"""The factorisations as sequences of launches, on stacks with one leading axis. See `_linalg/stacked.py`."""
