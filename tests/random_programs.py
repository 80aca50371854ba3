"""Seeded programs of maps, views, writes and reductions, which run in any namespace."""

import numpy as np

SHAPE = (12, 30)
MAPS = [
    lambda xp, a, b: a + b,
    lambda xp, a, b: a * b * 0.5,
    lambda xp, a, b: xp.tanh(a) - b,
    lambda xp, a, b: a / (1 + b * b),
    lambda xp, a, b: xp.where(a > 0.1234, b, 0.25 * a),
    lambda xp, a, b: a.copy(),
]
# Each gives an array that broadcasts to SHAPE.
READS = [
    lambda xp, a: a,
    lambda xp, a: a,
    lambda xp, a: a[::-1],
    lambda xp, a: a[:, ::-1],
    lambda xp, a: a[3],
    lambda xp, a: a[:, 7:8],
    lambda xp, a: a.reshape(30, 12).T,
    lambda xp, a: a.reshape(3, 4, 30).swapaxes(0, 1).reshape(SHAPE),
    lambda xp, a: xp.repeat(a[:, 1::2], 2, axis=1),
    lambda xp, a: xp.tile(a[2:6], (3, 1)),
    lambda xp, a: xp.roll(a, 7, axis=1),
    lambda xp, a: a.sum(axis=1, keepdims=True) / 9,
    lambda xp, a: a.max(axis=1, keepdims=True),
    lambda xp, a: a.mean(axis=0),
    lambda xp, a: a[1:, 2:].sum() / 50,
    lambda xp, a: a.argmax(axis=1)[:, None] / 30,
    lambda xp, a: a[[3, 3, 0, 11, 5, 6, 7, 1, 2, 3, 4, 9]],
    lambda xp, a: a @ xp.full((30, 30), 0.03),
    lambda xp, a: a.cumsum(axis=1) / 9,
    lambda xp, a: a + xp.arange(30.0) / 30,
    lambda xp, a: xp.roll(a * 0.5, (-1, 4), axis=(0, 1)),
    lambda xp, a: xp.pad(a, 1)[2:, :-2],
    lambda xp, a: xp.pad(xp.tanh(a[1:, 3:]), ((0, 1), (2, 1)), constant_values=0.5),
    lambda xp, a: xp.concatenate([a[:, 20:] * 2, -a[::-1, :15], a[:, 4:9]], axis=1),
    lambda xp, a: xp.stack([a[:6], xp.sin(a[6:])], axis=1).reshape(SHAPE),
    lambda xp, a: (a + 1)[:, xp.arange(30) * 7 % 30 - 4],
    lambda xp, a: xp.take_along_axis(a, a.argmin(axis=0)[None], axis=0),
    lambda xp, a: ((a[:, :, None] - a[:, None, :3]) ** 2).sum(axis=2) / 9,
    lambda xp, a: abs(a[:, :, None] - a[:, None, :5]).argmin(axis=2) / 5,
    lambda xp, a: (a * a).sum() / 400,
    lambda xp, a: xp.tanh((a * 0.1) @ xp.tile(a[:10], (3, 1)) + a[0]),
    lambda xp, a: (a.T @ (a[:, :12] / 9)).T,
    lambda xp, a: (a.reshape(3, 4, 30) @ a.T).swapaxes(0, 1).reshape(12, 12)[:, :1] / 30,
]
PLACES = [..., ..., np.s_[2:9], np.s_[:, ::3], np.s_[::-1], np.s_[5], np.s_[1:, 4:20], np.s_[[7, 1, 2]]]
PLACES += [np.s_[1:-1, 1:-1], np.s_[:, 10:], np.s_[3:]]


def random_program(seed, length):
    """A function of a namespace and arrays of SHAPE, which it may write to. It returns three arrays."""

    def program(xp, *arrays):
        rng, pool = np.random.default_rng(seed), list(arrays)

        def pick(choices):
            return choices[rng.integers(len(choices))]

        def operand():
            return pick(READS)(xp, pick(pool[-4:]) if rng.random() < 0.7 else pick(pool))

        for _ in range(length):
            action, place = rng.random(), pick(PLACES)
            if action < 0.6:
                pool.append(pick(MAPS)(xp, pick(pool[-3:]), operand()))
            elif action < 0.7:
                pool.append(pick(pool)[:: pick([1, -1])])
            elif action < 0.85:
                pick(pool)[place] = xp.broadcast_to(operand(), SHAPE)[place].copy()
            else:
                pick(pool)[place] *= xp.tanh(xp.broadcast_to(operand(), SHAPE))[place]
        return pool[-1], pick(pool), operand()

    return program
