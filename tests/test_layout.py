"""Rules about the source that the import contracts cannot state."""

import re
import sys
from pathlib import Path

import pytest

import gmmnet
from gmmnet.base.errors import import_extra

SOURCES = {path: path.read_text("utf-8") for path in Path(gmmnet.__file__).parent.rglob("*.py")}


def test_one_file_has_numba_s_private_names():
    pattern = re.compile(r"numba\.core|cgutils|_nrt|targetctx")
    assert [path.name for path, text in SOURCES.items() if pattern.search(text)] == ["internals.py"]


def test_an_extra_that_is_broken_is_not_called_absent(tmp_path, monkeypatch):
    (tmp_path / "outdated.py").write_text("raise ImportError('built for NumPy 1')")
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    with pytest.raises(ImportError, match=r"cannot be imported \(built for NumPy 1\).*--upgrade outdated"):
        import_extra("outdated", "regions")
    with pytest.raises(ImportError, match=r"not installed.*gmmnet\[regions\]"):
        import_extra("absent.part", "regions")
