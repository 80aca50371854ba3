"""Finds the coins in a photograph, measures them, and saves a picture with a colour for each.

The photograph is of Greek coins from Pompeii, from the Brooklyn Museum Collection, and has no known copyright
restrictions. It comes with scikit-image.
"""

import argparse
from pathlib import Path

from PIL import Image
from skimage import data

import clarrays as ca
from clarrays import CLArray, ndimage

WINDOW = 81  # pixels, which is wider than any coin


def segment(photo: CLArray) -> tuple[CLArray, int]:
    """Each pixel's coin, counted from 1, and the number of coins."""
    smooth = ndimage.gaussian_filter(photo.astype(ca.float32), 1)
    # The light is uneven, so no one threshold would do. What a wide window cannot fit into stands out from the cloth.
    cloth = ndimage.maximum_filter(ndimage.minimum_filter(smooth, WINDOW), WINDOW)
    is_coin = ndimage.binary_fill_holes(smooth - cloth > 40)
    labels, count = ndimage.label(ndimage.binary_opening(is_coin, iterations=8))
    return labels, count


def measure(photo: CLArray, labels: CLArray, count: int) -> dict[str, list[float]]:
    index, is_coin = range(1, count + 1), labels > 0
    rows, columns = zip(*ndimage.center_of_mass(is_coin, labels, index), strict=True)
    return {
        "row": list(rows),
        "column": list(columns),
        "area": ndimage.sum_labels(is_coin, labels, index).tolist(),
        # Of the largest circle that fits inside.
        "radius": ndimage.maximum(ndimage.distance_transform_edt(is_coin), labels, index).tolist(),
        "brightness": ndimage.mean(photo, labels, index).tolist(),
    }


def save_picture(photo: CLArray, labels: CLArray, path: Path) -> None:
    is_coin = labels > 0
    is_rim = is_coin & ~ndimage.binary_erosion(is_coin, iterations=2)
    colours = 0.65 + 0.35 * ca.cos(2.4 * labels[..., None] + ca.asarray([0, 2.1, 4.2], ca.float32))
    picture = ca.where(is_rim, 255, photo)[..., None] * ca.where(is_coin[..., None], colours, 0.6)
    Image.fromarray(picture.astype(ca.uint8).get()).save(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--picture", type=Path, default=Path("coins.png"))
    path = parser.parse_args().picture
    if path.suffix.lower() != ".png" or not path.parent.is_dir():
        parser.error("--picture must name a .png file in a folder that exists")
    print(f"device: {ca.default_device().name}", flush=True)
    photo = ca.asarray(data.coins())
    labels, count = segment(photo)
    table = measure(photo, labels, count)
    print("coin", *(f"{heading:>10}" for heading in table))
    for number, row in enumerate(zip(*table.values(), strict=True), 1):
        print(f"{number:4}", *(f"{value:10.1f}" for value in row))
    save_picture(photo, labels, path)
    print(f"{count} coins: {path}")


if __name__ == "__main__":
    main()
