"""Keeps the cost of compiling a Python loop's trace near that of running the loop.

`repeats` finds the stretches that repeat, `rolling` makes a `RolledLoop` of each, with `tables` for what differs by
turn, and `unfused` runs the loops that remain as eager code would. `compiling` puts those together.
"""
