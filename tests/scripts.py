"""Short programs as users write them, each run as a module of its own."""

import textwrap

IMPORTS = """
import abc, argparse, array, collections, contextlib, contextvars, copy, dataclasses, enum, functools, itertools
import operator, datetime, importlib, io, logging, math, os, random, sys, threading, time, types, weakref
import numpy as np, pandas as pd, scipy.sparse, scipy.stats, clarrays as ca
"""


def load(source, patch=None):
    world = {"__name__": "a_users_script", "ARGUMENTS": [], "patch": patch}
    exec(IMPORTS + textwrap.dedent(source), world)
    return world
