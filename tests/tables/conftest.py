import numpy as np
import pytest

from gmmnet.tables import open_table, text


@pytest.fixture
def read(tmp_path):
    """Reads a file's content as (names, rows, labels). All columns but `target` are numbers."""

    def read(content, target=None, **options):
        path = tmp_path / "table.dat"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with open_table(path, **options) as table:
            texts = [table.find(target)] if target else []
            names = [column for column in table.columns if column not in texts]
            batches = list(table.batches(names, texts))
        coded = [batch.labels(column) for batch in batches for column in texts]
        labels = [[*distinct, None][index] for distinct, indices in coded for index in indices]
        return names, np.concatenate([batch.rows for batch in batches] or [np.empty((0, len(names)))]), labels

    return read


@pytest.fixture
def small_pieces(monkeypatch):
    """Makes a small file span many batches."""
    monkeypatch.setattr(text, "PIECE_BYTES", 256)
