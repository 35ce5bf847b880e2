"""Runs a mixture on emulated microcontrollers, and prints what it costs there and whether its labels hold.

    python examples/microcontroller/run.py MODEL.gmmnet TABLE.csv [--dtype int16] [--board m0] [--rows 100]

Needs Debian's gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm, and for the AVR its gcc-avr,
avr-libc and simavr.
"""

import argparse
import csv
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import gmmnet

HERE = Path(__file__).resolve().parent
STRICT = "-std=c99 -Wall -Wextra -Werror -pedantic -I. -ffunction-sections -fdata-sections -Wl,--gc-sections"
NANOSECONDS_SHIFT = 3  # QEMU's clock moves by 2 to this power for each instruction
AVR_BATCH_BYTES = 4096


@dataclass(frozen=True)
class Board:
    title: str
    options: str
    machine: str
    megahertz: int
    flash: int


BOARDS = {
    "m0": Board("Cortex-M0", "-mcpu=cortex-m0", "microbit", 16, 2**18),
    "m4": Board("Cortex-M4F", "-mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16", "mps2-an386", 25, 2**22),
    "avr": Board("ATmega2560", "-mmcu=atmega2560", "atmega2560", 16, 2**18),
}


@dataclass(frozen=True)
class Outcome:
    flash: int  # bytes of the whole firmware: the constants, the code and its libraries
    stack: int  # the most bytes that it used
    work: np.ndarray  # each row's instructions, or on the AVR its cycles
    best: np.ndarray  # each row's class index, or -1
    certified: np.ndarray
    score: np.ndarray  # of the best class, in 1/1024 bit


def run_on_board(network: gmmnet.Network, rows: np.ndarray, name: str, optimise: str = "-O2") -> Outcome:
    board, runner = BOARDS[name], _run_avr if name == "avr" else _run_cortex
    with tempfile.TemporaryDirectory() as folder:
        gmmnet.export(network, Path(folder, "model.h"), verify=False)  # it is about to be run
        options = [*board.options.split(), *STRICT.split(), optimise]
        flash, runs = runner(board, options, np.ascontiguousarray(rows, "<f4"), Path(folder))
    work, best, certified, score = np.concatenate([run[:-1] for run in runs]).reshape(len(rows), 4).T
    return Outcome(flash, max(run[-1] for run in runs), work, best, certified > 0, score)


def _run_cortex(
    board: Board, options: list[str], rows: np.ndarray, folder: Path
) -> tuple[int, list[np.ndarray]]:
    tick = f"-DSIXTEENTHS_A_TICK={16_000 // board.megahertz >> NANOSECONDS_SHIFT}"
    linking = [
        "-mthumb",
        "-nostartfiles",
        "--specs=nano.specs",
        "-T",
        HERE / "cortex.ld",
        "-o",
        "firmware.elf",
    ]
    _call(folder, "arm-none-eabi-gcc", *options, tick, *linking, HERE / "cortex.c", HERE / "main.c", "-lm")
    flash = _flash(folder, "arm-none-eabi-size")
    if flash > board.flash:
        raise SystemExit(f"The firmware takes {flash:,} bytes, and the {board.title} has {board.flash:,}.")
    rows.tofile(folder / "rows.bin")
    emulator = (
        f"qemu-system-arm -M {board.machine} -icount {NANOSECONDS_SHIFT} -semihosting -kernel firmware.elf"
    )
    _call(folder, *emulator.split(), "-display", "none", "-monitor", "none", "-serial", "none")
    return flash, [np.fromfile(folder / "answers.bin", "<i4")]


def _run_avr(
    board: Board, options: list[str], rows: np.ndarray, folder: Path
) -> tuple[int, list[np.ndarray]]:
    _call(folder, "avr-gcc", *options, "-c", HERE / "avr.c", HERE / "main.c")
    runs, step = [], max(1, AVR_BATCH_BYTES // rows[0].nbytes)
    for start in range(0, len(rows), step):
        batch = rows[start : start + step].tobytes()
        (folder / "rows.c").write_text(
            f"#include <avr/pgmspace.h>\nconst uint16_t row_bytes PROGMEM = {len(batch)};\n"
            f"const uint8_t rows[] PROGMEM = {{{','.join(map(str, batch))}}};\n"
        )
        _call(folder, "avr-gcc", *options, "rows.c", "avr.o", "main.o", "-lm", "-o", "firmware.elf")
        printed = _call(
            folder, "simavr", "-m", board.machine, "-f", f"{board.megahertz}000000", "firmware.elf"
        )
        runs.append(np.frombuffer(bytes.fromhex("".join(re.findall("=([0-9a-f]{8})", printed))), ">i4"))
    return _flash(folder, "avr-size") - len(batch), runs


def _flash(folder: Path, program: str) -> int:
    text, data, *_ = _call(folder, program, "firmware.elf").splitlines()[1].split()
    return int(text) + int(data)


def _call(folder: Path, *command: str | Path) -> str:
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise SystemExit(f"{command[0]} failed.\n{done.stdout}")
    return done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("table", type=Path, help="a plain CSV file that has the model's columns")
    parser.add_argument(
        "--dtype", action="append", choices=["float32", "int16", "int8"], help="by default float32 and int16"
    )
    parser.add_argument("--board", action="append", choices=BOARDS, help="by default m0 and m4")
    parser.add_argument("--rows", type=int, help="use only this many, spread over the table")
    options = parser.parse_args()

    mixture = gmmnet.load(options.model)
    with options.table.open(newline="", encoding="utf-8") as table:
        cells = [[row[name] or None for name in mixture.columns] for row in csv.DictReader(table)]
    rows = mixture.encode(cells[:: max(1, len(cells) // (options.rows or len(cells)))][: options.rows])
    labels = mixture.predict(rows)
    for dtype in options.dtype or ["float32", "int16"]:
        network = gmmnet.compile(mixture, dtype=dtype)
        for name in options.board or ["m0", "m4"]:
            outcome, unit = run_on_board(network, rows, name), "cycles" if name == "avr" else "instructions"
            same = (outcome.best >= 0) & (mixture.classes[outcome.best] == labels)
            print(
                f"{BOARDS[name].title}, {dtype}: {outcome.flash:,} bytes of flash, {outcome.stack:,} of "
                f"stack, {outcome.work.mean():,.0f} {unit} a row (at most {outcome.work.max():,}).\n"
                f"  {same.sum()} of {len(rows)} labels are the host's; "
                f"{outcome.certified.sum()} are certified."
            )
            if not same[outcome.certified].all():
                raise SystemExit("A certified label differs.")


if __name__ == "__main__":
    main()
