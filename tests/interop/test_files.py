import io
import pickle
import zipfile

import numpy as np
import pytest
from helpers import assert_same

import clarrays as ca

VALUES = np.arange(3, dtype="int32")


def test_an_archive_answers_as_numpys_and_uploads_only_what_is_read(tmp_path):
    path = tmp_path / "all.npz"
    np.savez(path, name=VALUES, text="no array for a device")
    with zipfile.ZipFile(path, "a") as file:
        file.writestr("notes.txt", "plain")

    def answers(archive):
        names = ("name", "name.npy", "text", "absent", 0)
        found = [(name in archive, name in archive.keys()) for name in names]  # noqa: SIM118
        others = archive.get("absent", 7), archive["notes.txt"], hasattr(archive.f, "absent")
        return found, others, list(archive), len(archive), archive.files, repr(archive), dir(archive.f)

    with ca.load(path) as ours, np.load(path) as theirs:
        with ca.profile() as p:
            assert answers(ours) == answers(theirs)
        assert not p.transfers
        for x in (ours["name"], ours["name.npy"], ours.get("name"), ours.f.name):
            assert_same(x, VALUES)
        with pytest.raises(KeyError, match="absent"):
            ours["absent"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("arguments", [("r",), ("c",), (None, False, True, "latin1")])
def test_load_takes_numpys_positional_parameters(tmp_path, arguments):
    np.save(tmp_path / "x.npy", VALUES)
    assert_same(ca.load(tmp_path / "x.npy", *arguments), VALUES)


def test_load_warns_that_writes_do_not_reach_the_file(tmp_path):
    np.save(tmp_path / "x.npy", VALUES)
    with pytest.warns(UserWarning, match="will not reach the file"):
        assert_same(ca.load(tmp_path / "x.npy", "r+"), VALUES)


def test_load_opens_a_pickle_only_when_allowed():
    content = pickle.dumps({"step": 3})
    assert ca.load(io.BytesIO(content), None, True) == {"step": 3}
    with pytest.raises(ValueError, match="allow_pickle"):
        ca.load(io.BytesIO(content))


def test_text_files_take_numpys_positional_parameters():
    file = io.StringIO()
    ca.savetxt(file, (ca.asarray(VALUES), ca.asarray(VALUES)), "%d", ",")
    assert file.getvalue() == "0,1,2\n0,1,2\n"
    assert_same(ca.loadtxt(io.StringIO(file.getvalue()), "int32", "#", ",", None, 1), VALUES)


def test_unpacked_fields_keep_their_dtypes():
    counts, weights = ca.loadtxt(["1 0.5", "2 1.5"], "int32, float32", unpack=True)
    assert_same(counts, np.int32([1, 2]))
    assert_same(weights, np.float32([0.5, 1.5]))
