"""One C99 header that needs no heap, and no library but libm. Its text is in the templates here."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from gmmnet import __version__
from gmmnet.base import limits
from gmmnet.exporters.c import columns as c_columns
from gmmnet.exporters.c import stages as c_stages
from gmmnet.exporters.c import text as c_text
from gmmnet.exporters.c.blanks import BlankLayout
from gmmnet.exporters.c.code_size import code_bytes
from gmmnet.exporters.description import Description
from gmmnet.integer import components, grid, units
from gmmnet.integer.network import IntegerNetwork
from gmmnet.network import Network, readout

DESCRIPTION_MARK = "gmmnet-description:"
MAX_CONSTANTS = 2**24  # a compiler needs some gigabytes for this many

C_TYPES = {"float32": "float", "float64": "double"} | {
    name: f"{name}_t" for name in ("int8", "uint8", "int16", "uint16", "int32")
}

# A triangle is wholly unrolled where its code would be small, or small beside the constants.
_CODE_A_TERM, _SMALL_CODE, _SMALL_SHARE, _WIDEST_UNROLLED = 16, 4096, 1 / 8, 64
_PARTLY_UNROLLED = 8  # terms at a time, elsewhere
# Bytes of stack for saved registers and spilt values. The tests measure them on emulated cores.
_FRAME, _LIBM_STACK, _INTEGER_STACK = 48, 256, 256

Tables = list[np.ndarray]


def write(network: Network, path: Path) -> None:
    template, tables, facts = _contents(network)
    remedy = "Compile a smaller network, or export it as .onnx."
    limits.check_limit(sum(table.size for table in tables), MAX_CONSTANTS, "constants in a header", remedy)

    name, width = c_text.identifier(path.stem), len(network.header.columns.numeric)
    size, code = sum(table.nbytes for table in tables), _CODE_A_TERM * width * (width + 1) // 2
    is_unrolled = width <= _WIDEST_UNROLLED and code <= max(_SMALL_CODE, _SMALL_SHARE * size)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "number": partial(c_text.number, dtype=network.dtype),
        "initialiser": c_text.initialiser,
        "text": c_text.text,
        "paragraphs": c_text.paragraphs,
    }
    header = environment.get_template(template).render(
        name=name,
        network=network,
        types=C_TYPES,
        labels=[str(label) for label in network.classes.tolist()],
        constant_bytes=size,
        code_bytes=code_bytes(network),
        unrolled_rows=width if is_unrolled else 1,
        unrolled_terms=width if is_unrolled else _PARTLY_UNROLLED,
        version=__version__,
        mark=DESCRIPTION_MARK,
        description=c_text.json_comment(json.dumps({"name": name} | Description.of(network).to_fields())),
        **facts,
    )
    path.write_text(header, encoding="ascii")


def constant_bytes(network: Network) -> int:
    return sum(table.nbytes for table in _contents(network)[1])


def _contents(network: Network) -> tuple[str, Tables, dict[str, Any]]:
    """The template, its constants, and what else it needs to know."""
    spellings = c_columns.Spellings.of(network.header.columns)
    template, tables, facts = (
        _integer_contents(network) if isinstance(network, IntegerNetwork) else _float_contents(network)
    )
    return template, [*tables, *spellings.tables.values()], facts | {"spellings": spellings}


def _float_contents(network: Network) -> tuple[str, Tables, dict[str, Any]]:
    stages, dtype, bounds = c_stages.stages(network), network.dtype, network.log_sum_exp_bounds
    column_tables = c_columns.tables(network.header.columns, dtype)
    column_tables |= readout.blanking_tables(network.header.blanking, dtype)
    if blanks := BlankLayout.of(network, stages):
        column_tables |= blanks.tables
    tables = [network.centre, *(stage.table for stage in stages if stage.table is not None)]
    tables += [*column_tables.values(), *([] if bounds is None else [c_stages.positions(bounds)])]
    longest_sum = 0 if bounds is None else int(np.diff(bounds).max())
    held = len(network.centre) + longest_sum + sum(stage.held for stage in stages)
    work_bytes = held * dtype.itemsize + 4 * sum(stage.held > 0 for stage in stages)
    work_bytes += blanks.work_bytes(dtype) if blanks else 0
    # An optimiser may keep a second copy of what an unrolled loop reads.
    copies = min(len(network.centre), _WIDEST_UNROLLED) * dtype.itemsize
    facts = {
        "stack_bytes": work_bytes + copies + _LIBM_STACK + _FRAME * c_stages.depth(stages),
        "stages": stages,
        "shifts": () if network.header.costs is None else network.row_test.shifts,
        "blanks": blanks,
        "column_tables": column_tables,
        "bounds": None if bounds is None else c_stages.positions(bounds),
        "longest_sum": longest_sum,
        "needs_accurate_functions": any(stage.calls_libm for stage in stages),
        "T": C_TYPES[dtype.name],
        "f": c_stages.suffix(dtype),
        "work_bytes": work_bytes,
    }
    return "header.h.jinja", tables, facts


def _integer_contents(network: IntegerNetwork) -> tuple[str, Tables, dict[str, Any]]:
    tables, columns = network.tables, network.header.columns
    facts = {
        name: value
        for module in (units, grid, components)
        for name, value in vars(module).items()
        if name.isupper()
    }
    facts |= {
        "tables": tables,
        "read_by_predict": ("grid_bounds", "grid_firsts", "grid_log_slopes"),
        # An optimiser may keep a second copy of the numbers.
        "stack_bytes": _INTEGER_STACK + 4 * (columns.width + len(columns.numeric)),
    }
    return "integer.h.jinja", [*tables.values()], facts
