"""Loops, branches and checkpoints: operations that hold a traced function, called their body."""
