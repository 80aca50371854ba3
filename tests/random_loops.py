"""Seeded random loops, each of which runs in clarrays and as plain Python over NumPy."""

from collections import namedtuple
from types import SimpleNamespace

import numpy as np

import clarrays as ca


def _scan(f, carry, xs, reverse=False):
    ys = []
    for x in xs[::-1] if reverse else xs:
        carry, y = f(ca.tree.map(np.copy, carry), x)
        ys.append(np.copy(y))
    return carry, np.stack(ys[::-1] if reverse else ys)


def _while_loop(cond, body, carry, max_steps=None):
    while cond(carry):
        carry = body(ca.tree.map(np.copy, carry))
    return carry


def _vmap(f):
    return lambda *arrays: ca.tree.map(lambda *xs: np.stack(xs), *map(f, *arrays))


# NumPy, with the loops that the transforms stand for.
PYTHON = SimpleNamespace(
    **vars(np),
    scan=_scan,
    while_loop=_while_loop,
    cond=lambda flag, if_true, if_false, *operands: (if_true if flag else if_false)(*operands),
    vmap=_vmap,
)

Given = namedtuple("Given", "p w weights table x")

# Each move takes the namespace, the state and what the loop only reads. It changes the state's vector `v`, its 3 x 3
# matrix `m` or its number `s`, and keeps them of a moderate size.


def elementwise(xp, c, given):
    c["v"] = xp.tanh(c["v"] * given.p[0] + c["s"]) + 0.3 * c["v"]


def stencil(xp, c, given):
    c["v"][1:-1] += 0.2 * (c["v"][2:] - 2 * c["v"][1:-1] + c["v"][:-2])


def rolled(xp, c, given):
    c["v"] = 0.5 * xp.roll(c["v"], 1) - 0.4 * c["v"][::-1]


def totals(xp, c, given):
    c["s"] = xp.sin(c["v"].mean() + c["m"].max() + (c["v"] * given.weights).sum() * 0.1)


def farthest(xp, c, given):
    c["s"] = 0.5 * c["s"] + c["v"][xp.argmax(c["v"] * given.weights)] * 0.3


def stacked(xp, c, given):
    c["m"] = 0.5 * c["m"].T + xp.stack([c["v"][0], c["s"], xp.cos(c["v"][-1] * given.x)]) * 0.3


def product(xp, c, given):
    c["m"] = xp.sin(c["m"] @ given.w + c["m"].reshape(9)[::-1].reshape(3, 3) * xp.exp(given.p[1] * given.x))


def solved(xp, c, given):
    square = c["m"] @ c["m"].T + xp.eye(3)
    c["v"][:3] = xp.linalg.solve(square[::-1], c["v"][:3]) + xp.linalg.cholesky(square)[2] * 0.1
    c["m"] = c["m"] * 0.5 + xp.linalg.inv(square)


def looked_up(xp, c, given):
    c["s"] = c["s"] * 0.5 + given.table[(c["s"] * 7).astype(int) % len(given.table)] * given.x


def indexed(xp, c, given):
    place = (c["s"] * 5).astype(int) % 3 - 1
    c["v"][place] = c["m"][place, 1] - 0.5 * c["v"][place + 1]


def accumulated(xp, c, given):
    c["m"] = xp.cumsum(c["m"], axis=1) * 0.3 + c["s"] * 0.1


def complex_parts(xp, c, given):
    z = (c["v"] + 1j * c["s"]) * (0.6 - 0.3j)
    c["v"] = z.real - 0.2 * z.imag


def swapped(xp, c, given):
    c["s"], c["m"][0, 0] = c["m"][0, 0] * 1, c["s"] * 1


_PLAIN = [elementwise, stencil, rolled, totals, farthest, stacked, product, solved, looked_up, indexed]
_PLAIN += [accumulated, complex_parts, swapped]


def _block(rng, depth):
    makers = [_branch, _inner_scan, _inner_while]
    moves = [
        makers[rng.integers(3)](rng, depth - 1) if depth and rng.random() < 0.3 else _PLAIN[rng.integers(len(_PLAIN))]
        for _ in range(rng.integers(1, 4))
    ]

    def run(xp, c, given):
        c = {name: x.copy() for name, x in c.items()}
        for move in moves:
            move(xp, c, given)
        return c

    return run


def _branch(rng, depth):
    blocks = _block(rng, depth), _block(rng, depth)

    def move(xp, c, given):
        c.update(
            xp.cond(c["s"] > c["v"][1], *(lambda c, block=block: block(xp, c, given) for block in blocks), dict(c))
        )

    return move


def _inner_scan(rng, depth):
    block, length, reverse = _block(rng, depth), rng.choice([2, 19]), rng.random() < 0.5

    def move(xp, c, given):
        def step(c, x):
            c = block(xp, c, given._replace(x=x))
            return c, c["s"]

        new, ys = xp.scan(step, dict(c), given.table[:length], reverse=reverse)
        c.update(new, s=ys[0] * 0.5 - ys.mean() * 0.2)

    return move


def _inner_while(rng, depth):
    block = _block(rng, depth)

    def move(xp, c, given):
        def step(pair):
            new = block(xp, pair[0], given)
            return new, pair[1] + 0.4 + new["s"] ** 2

        c.update(xp.while_loop(lambda pair: pair[1] < 1, step, (dict(c), xp.sin(c["s"] * 3)), max_steps=6)[0])

    return move


def random_loop(seed, lanes, length, steps=5):
    """A function of a namespace and some arrays, and those arrays. `lanes` has the size of each `vmap` around it."""
    rng = np.random.default_rng(seed)
    block, reverse = _block(rng, 2), rng.random() < 0.3
    shapes = (*lanes, length), (*lanes, 3, 3), lanes, (*lanes, steps), (2,), (3, 3)
    weights, table = rng.uniform(-1, 1, length), rng.uniform(-1, 1, 23)

    def function(xp, v, m, s, xs, p, w):
        shared = Given(p, w, xp.asarray(weights), xp.asarray(table), None)

        def step(c, x):
            c = block(xp, c, shared._replace(x=x))
            return c, c["v"][:2] * c["s"]

        def run(v, m, s, xs):
            c, ys = xp.scan(step, {"v": v, "m": m, "s": s}, xs, reverse=reverse)
            return xp.concatenate([c["v"], c["m"].ravel(), c["s"][None], ys.ravel()])

        for _ in lanes:
            run = xp.vmap(run)
        return run(v, m, s, xs)

    return function, [np.asarray(rng.uniform(-1, 1, shape)) for shape in shapes]
