import runpy
from pathlib import Path

import clarrays as ca

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_digits_learns_with_the_data_on_the_device():
    train = runpy.run_path(str(EXAMPLES / "digits.py"))["train"]
    with ca.profile() as p:
        assert train(epochs=20, seed=0) >= 0.95
    assert max(t.nbytes for t in p.transfers if t.direction == "to_host") <= 8
