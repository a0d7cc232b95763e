import hashlib
import random

import pytest
from etils import epath

from exrec_jax.system import storage
from tests import run_files


def fill(folder, seed):
    draw = random.Random(seed)
    for name in ["marker", *draw.sample(["a", "b/c", "b/d/e", "f/1/g", "f/2/g", "h"], 3)]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(draw.randbytes(9))


@pytest.mark.parametrize("from_inside", [False, True], ids=["renamed", "copied"])
def test_a_staged_folder_takes_the_place_of_another_with_all_its_subfolders(from_inside, tmp_path, monkeypatch):
    target = tmp_path / "place/target"
    fill(target, "first")
    monkeypatch.chdir(target if from_inside else tmp_path)
    for seed in range(10):
        before = run_files.contents(target)
        with pytest.raises(KeyboardInterrupt), storage.staged_folder(target, "marker") as folder:
            fill(folder, seed)
            raise KeyboardInterrupt
        assert run_files.contents(target) == before
        with storage.staged_folder(target, "marker") as folder:
            fill(folder, seed)
        fill(tmp_path / str(seed), seed)
        assert run_files.contents(target) == run_files.contents(tmp_path / str(seed))
        assert list(target.parent.iterdir()) == [target]


def test_a_file_is_written_through_a_link_and_beside_files_with_like_names(tmp_path):
    (tmp_path / "link").symlink_to("page")
    (tmp_path / "page.partial").write_text("mine")
    storage.write_whole(epath.Path(tmp_path / "link"), "new")
    found = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert found == {"link": "new", "page": "new", "page.partial": "mine"}
    assert storage.checksum(epath.Path(tmp_path / "page")) == hashlib.sha256(b"new").hexdigest()
