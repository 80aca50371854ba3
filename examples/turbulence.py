"""Solves the Navier-Stokes equations on a periodic square, by the pseudo-spectral method.

It first checks the solver on the Taylor-Green vortex, whose decay is known exactly. Then it lets random vortices
merge, and saves a picture of the vorticity: red turns one way, and blue the other.
"""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import clarrays as ca
from clarrays import CLArray


def step(spectrum: Any, viscosity: float, dt: float, xp: Any = ca) -> Any:
    """Advances the `rfft2` of the vorticity by the fourth-order Runge-Kutta method. Viscosity is integrated exactly."""
    n = len(spectrum)
    rows, kx = xp.arange(n, dtype=xp.float32)[:, None], xp.arange(n // 2 + 1, dtype=xp.float32)
    ky = xp.where(2 * rows < n, rows, rows - n)
    squared = kx**2 + ky**2
    is_resolved = (3 * abs(kx) < n) & (3 * abs(ky) < n)  # products of shorter waves would alias
    decay = xp.exp(-viscosity * dt / 2 * squared)

    def advection(spectrum: Any) -> Any:
        stream = spectrum / xp.maximum(squared, 1)
        derivatives = xp.stack([ky * stream, -kx * stream, kx * spectrum, ky * spectrum])
        u, v, slope_x, slope_y = xp.fft.irfft2(1j * derivatives, (n, n))
        return xp.fft.rfft2(u * slope_x + v * slope_y) * is_resolved * -dt

    first = advection(spectrum)
    second = advection(decay * (spectrum + first / 2))
    third = advection(decay * spectrum + second / 2)
    fourth = advection(decay * (decay * spectrum + third))
    return decay * (decay * (spectrum + first / 6) + (second + third) / 3) + fourth / 6


@ca.jit
def evolve(vorticity: CLArray, viscosity: float, dt: float, steps: int) -> CLArray:
    spectrum, _ = ca.scan(lambda state, _: (step(state, viscosity, dt), None), ca.fft.rfft2(vorticity), length=steps)
    return ca.fft.irfft2(spectrum, vorticity.shape)


def taylor_green_error(n: int, viscosity: float = 0.1, dt: float = 0.01, steps: int = 100) -> float:
    wave = np.sin(2 * np.pi / n * np.arange(n))
    start = 2 * np.outer(wave, wave)
    found = evolve(ca.asarray(start, ca.float32), viscosity, dt, steps).get()
    return float(abs(found - start * np.exp(-2 * viscosity * dt * steps)).max())


def random_vortices(n: int, seed: int) -> CLArray:
    """White noise with only the waves that fit about ten times across the square."""
    noise = ca.random.default_rng(seed).standard_normal((n, n), ca.float32)
    wavenumbers = ca.hypot(ca.fft.fftfreq(n, 1 / n)[:, None], ca.fft.rfftfreq(n, 1 / n))
    vorticity = ca.fft.irfft2(ca.fft.rfft2(noise) * (abs(wavenumbers - 10) < 2), (n, n))
    return vorticity * (4 / vorticity.std())


def save_picture(vorticity: CLArray, path: Path) -> None:
    level = ca.tanh(vorticity / (2 * vorticity.std()))
    colours = 1 - ca.stack([ca.maximum(-level, 0), abs(level) * 0.8, ca.maximum(level, 0)], axis=-1)
    Image.fromarray((255 * colours).astype(ca.uint8).get()).save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", type=int, default=256, help="the points along each side")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--picture", type=Path, default=Path("vorticity.png"))
    arguments = parser.parse_args()
    n = arguments.size
    if n < 48 or arguments.steps < 1 or arguments.seed < 0:
        parser.error("--size must be at least 48, --steps at least 1, and --seed at least 0")
    if arguments.picture.suffix.lower() != ".png" or not arguments.picture.parent.is_dir():
        parser.error("--picture must name a .png file in a folder that exists")
    print(f"device: {ca.default_device().name}", flush=True)
    error = taylor_green_error(n, dt=2 / n)
    print(f"Taylor-Green vortex: largest error {error:.1e}", flush=True)
    if not error < 1e-4:
        sys.exit("The vortex does not decay as it should.")
    start = time.perf_counter()
    # A finer grid resolves thinner filaments, so it needs less viscosity, and a shorter step.
    vorticity = evolve(random_vortices(n, arguments.seed), 20 / n**2, 2 / n, arguments.steps)
    save_picture(vorticity, arguments.picture)
    print(f"{arguments.steps} steps on {n} × {n} points in {time.perf_counter() - start:.1f} s: {arguments.picture}")


if __name__ == "__main__":
    main()
