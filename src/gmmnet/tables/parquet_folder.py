"""A folder of Parquet parts, as Dask, Spark and pandas write one, read as one table."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from gmmnet.base.errors import RefusalError
from gmmnet.base.files import StrPath
from gmmnet.base.progress import Advance
from gmmnet.tables import arrow
from gmmnet.tables.names import listing
from gmmnet.tables.parquet import ParquetReader
from gmmnet.tables.reader import CellBlock, Reader, notify

PART_SUFFIXES = (".parquet", ".parq", ".pq", "")  # Hive gives its parts none
_BLANK_KEY = "__HIVE_DEFAULT_PARTITION__"


def read_folder(path: StrPath) -> "FolderReader":
    folder = Path(path)
    if (folder / "_delta_log").exists() or any(folder.glob("metadata/*.metadata.json")):
        raise RefusalError(
            f"{folder} is a Delta Lake or Iceberg table, whose parts may hold deleted rows. "
            "Export it as Parquet."
        )
    inside = sorted(
        (file.relative_to(folder) for file in folder.rglob("*") if file.is_file()), key=_by_number
    )
    visible = [file for file in inside if not any(re.match(r"\.|_[^=]*$", part) for part in file.parts)]
    if not (parts := [file for file in visible if file.suffix.lower() in PART_SUFFIXES]):
        raise RefusalError(f"{folder} is a folder with no Parquet parts. Name one table in it.")
    if others := [str(file) for file in visible if file.suffix.lower() not in PART_SUFFIXES]:
        notify(f"{folder}: skipped what is not Parquet: {listing(others, 3)}.")
    return FolderReader(folder, parts)


class FolderReader(Reader):
    """Rows are numbered through the parts. A subfolder such as year=2024 gives its rows a column."""

    def __init__(self, folder: Path, parts: Sequence[Path]) -> None:
        readers = [ParquetReader(str(folder / part), str(folder / part)) for part in parts]
        self._parts = [(reader, _keys(part, reader)) for reader, part in zip(readers, parts, strict=True)]
        self._parts = [pair for pair in self._parts if pair[0].size] or self._parts[:1]
        first, keys = self._parts[0]
        self.fields, self._keys = first.fields, list(keys)
        self.schema = pa.schema([*first.schema, *((key, pa.string()) for key in keys)], first.schema.metadata)
        self.names, self.index = [*first.names, *keys], first.index
        self.texts, self.categories = first.texts, first.categories
        self.size = sum(reader.size or 0 for reader in readers)
        for reader, own in self._parts:
            if odd := {*first.names, *keys}.symmetric_difference([*reader.names, *own]) - {None}:
                raise RefusalError(
                    f"{reader.name} and {first.name} differ in these columns: "
                    f"{listing(sorted(map(str, odd)))}. Give a folder whose parts all have the same."
                )

    def blocks(self, positions: Sequence[int], advance: Advance) -> Iterator[CellBlock]:
        stored, above = len(self.fields), 0
        for reader, keys in self._parts:
            own = set(reader.fields)  # pandas stores an index in some parts only
            present = {at: self.fields[at] for at in positions if at < stored and self.fields[at] in own}
            constants = {at: keys[self._keys[at - stored]] for at in positions if at >= stored}
            for cells, rows in reader.blocks_of([*present.values()], advance):
                found = dict(zip(present, cells, strict=True))
                found |= {at: pa.repeat(arrow.string(key), len(rows)) for at, key in constants.items()}
                yield [found[at] if at in found else pa.nulls(len(rows)) for at in positions], above + rows
            above += reader.size or 0

    def stored_tables(self) -> Iterator[pa.Table]:
        """As a part's, with the first part's columns and then the subfolders'."""
        for reader, keys in self._parts:
            for table in reader.stored_tables():
                found = {key: pa.repeat(arrow.string(value), len(table)) for key, value in keys.items()}
                found |= dict(zip(table.column_names, table.columns, strict=True))
                names = self.schema.names
                yield pa.table([found.get(name, pa.nulls(len(table))) for name in names], names=names)


def _keys(part: Path, reader: ParquetReader) -> dict[str, str]:
    pairs = (map(unquote, name.split("=", 1)) for name in part.parent.parts if "=" in name)
    return {key: "" if value == _BLANK_KEY else value for key, value in pairs if key not in reader.names}


def _by_number(file: Path) -> list[str | int]:
    """So that part.2 comes before part.10, as it was written."""
    return [int(text) if at % 2 else text for at, text in enumerate(re.split(r"(\d+)", file.as_posix()))]
