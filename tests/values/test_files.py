"""Atomic outputs."""

import os

import pytest

from gmmnet import RefusalError
from gmmnet.base.files import atomic_output, write_atomically


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path):
    path = tmp_path / "out"
    path.write_text("old")

    def write_half():
        with atomic_output(path) as draft:
            draft.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_permissions_and_links_survive(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("old")
    target.chmod(0o640)
    link.symlink_to(target)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert target.read_text() == "new"
    assert target.stat().st_mode & 0o777 == 0o640


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_atomically(pipe, b"through")
    assert os.read(reader, 100) == b"through"
    os.close(reader)
    assert pipe.is_fifo()


@pytest.mark.parametrize(("name", "cause"), [(".", "folder"), ("absent/out", "No such file")])
def test_an_unwritable_destination_is_refused_on_entry(tmp_path, name, cause):
    with pytest.raises(RefusalError, match=cause), atomic_output(tmp_path / name):
        pytest.fail("the work should not have started")
