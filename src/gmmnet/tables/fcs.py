"""Flow cytometry's FCS files, through FlowIO: a row for each event, and a column for each channel."""

import io
import os
import struct
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gmmnet.base import limits
from gmmnet.base.errors import RefusalError, import_extra
from gmmnet.base.progress import Advance
from gmmnet.tables import arrow
from gmmnet.tables.names import tidy
from gmmnet.tables.reader import CellBlock, Options, Reader, block_rows, notify
from gmmnet.tables.source import ByteSource

MAX_FCS_BYTES = 2**30  # FlowIO holds a file in memory whole

_DAMAGE = (ArithmeticError, EOFError, LookupError, NotImplementedError, TypeError, ValueError, struct.error)


class FcsReader(Reader):
    """Values are on a linear scale, with the file's gains and logarithmic amplifiers undone."""

    needs_warp = True

    def __init__(self, source: ByteSource, _options: Options) -> None:
        flowio, name = import_extra("flowio", "fcs"), source.name
        size = source.whole().seek(0, os.SEEK_END)
        limits.check_limit(size, MAX_FCS_BYTES, f"bytes in {name}", "Save the events as Parquet.")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", UserWarning)  # as of a byte order that FlowIO would guess
                warnings.filterwarnings(
                    "ignore", ".*incorrect data offset"
                )  # common, and the count is checked
                data = _first_data_set(flowio, source.whole().read())
                self._events = data.as_array()
            if len(self._events) != data.event_count:
                raise ValueError(f"it promises {data.event_count:,} events, but has {len(self._events):,}")
            if any(key.endswith("datatype") and kind != data.data_type for key, kind in data.text.items()):
                raise ValueError("its channels have types of their own")
        except (flowio.exceptions.FlowIOException, UserWarning, *_DAMAGE) as error:
            raise RefusalError(
                f"{name} cannot be read as an FCS file ({error}). Export one data set again, as FCS 3.1."
            ) from error
        self.names, self.size = [tidy(label) for label in data.pnn_labels], len(self._events)
        if int(data.text.get("nextdata", 0)):
            notify(f"{name} holds more than one data set. Reading the first, of {self.size:,} events.")
        if {"spill", "spillover"} & data.text.keys():
            notify(f"{name} has a spillover matrix, which is not applied: the events are read uncompensated.")

    def blocks(self, positions: Sequence[int], advance: Advance) -> Iterator[CellBlock]:
        step = block_rows(len(self.names))
        for start in range(0, len(self._events), step):
            events = self._events[start : start + step]
            yield [arrow.from_numpy(events[:, at]) for at in positions], start + 1 + np.arange(len(events))
            advance(len(events))


def _first_data_set(flowio: Any, content: bytes) -> Any:
    """FlowIO reads whole numbers of one, two or four bytes. Cytek's take three."""
    options = {"ignore_offset_error": True, "nextdata_offset": 0}
    data = flowio.FlowData(io.BytesIO(content), only_text=True, **options)
    channels = range(1, data.channel_count + 1)
    if data.data_type.upper() != "I" or {int(data.text[f"p{at}b"]) for at in channels} != {24}:
        return flowio.FlowData(io.BytesIO(content), **options)
    start = data.header["data_start"] or int(data.text["begindata"])
    digits = np.frombuffer(content, np.uint8, 3 * data.event_count * len(channels), start)
    places = [1, 2**8, 2**16] if data.text["byteord"].startswith("1") else [2**16, 2**8, 1]
    ranges = [
        1 << (int(float(data.text[f"p{at}r"])) - 1).bit_length() for at in channels
    ]  # higher bits are flags
    data.events = (digits.reshape(-1, len(channels), 3) @ places % ranges).ravel()
    return data
