import numpy as np
import pytest

from codedsi_jax.storage.kept import Kept

VALUES = {"a.json": {"mrr": [0.5, 1]}, "a.npz": [np.arange(40), np.eye(2)]}
DAMAGES = {
    "emptied": lambda content: b"",
    "cut": lambda content: content[:-9],
    "overwritten": lambda content: content[: len(content) // 4] + b"\xff" + content[len(content) // 4 + 1 :],
    "of another shape": lambda content: b"[]",
}


@pytest.fixture(params=VALUES)
def kept(request, tmp_path):
    kept = Kept(tmp_path / request.param, "key")
    kept.write(VALUES[request.param])
    return kept


def assert_made_again(kept, caplog):
    value = VALUES[kept.path.name]
    assert kept.read() is None
    assert kept.get(lambda: value) is value
    assert "is made again" in caplog.text
    np.testing.assert_equal(kept.read(), value)


def test_finished_work_is_not_done_again(kept):
    np.testing.assert_equal(kept.get(lambda: pytest.fail("it worked")), VALUES[kept.path.name])


def test_the_work_of_another_key_is_done_again(kept, caplog):
    assert_made_again(Kept(kept.path, "another"), caplog)
    assert kept.read() is None


@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_work_is_done_again(kept, caplog, damage):
    kept.path.write_bytes(DAMAGES[damage](kept.path.read_bytes()))
    assert_made_again(kept, caplog)


def test_any_one_damaged_byte_of_arrays_gives_none_or_the_whole(tmp_path):
    kept = Kept(tmp_path / "a.npz", "key")
    kept.write([np.arange(2)])
    whole = kept.path.read_bytes()
    for place, byte in enumerate(whole):
        kept.path.write_bytes(whole[:place] + bytes([byte ^ 0x41]) + whole[place + 1 :])
        if (found := kept.read()) is not None:
            np.testing.assert_equal(found, [np.arange(2)])


def test_work_that_fails_keeps_nothing(tmp_path):
    with pytest.raises(ZeroDivisionError):
        Kept(tmp_path / "a.json").get(lambda: 1 / 0)
    assert not list(tmp_path.iterdir())
