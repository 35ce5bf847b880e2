"""Headers in whole AVR programs, run in simavr: past 64 kB of flash, within an Uno's RAM, and in a sketch."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import export_runtimes as runtimes
import gmmnet
import reference
from samples import mixed_mixture, random_mixture

pytestmark = pytest.mark.slow
ARDUINO = Path("/usr/share/arduino/hardware/arduino/avr")  # where Debian's arduino-core-avr puts it
AS_C = ["avr-gcc", "-std=c99", "-pedantic"]
AS_A_SKETCH = ["avr-g++", "-std=gnu++11", "-flto", "-x", "c++"]

_SERIAL = r"""
#include <avr/interrupt.h>
#include <avr/pgmspace.h>
#include <avr/sleep.h>
static void put(char character) {
    loop_until_bit_is_set(UCSR0A, UDRE0);
    UDR0 = character;
}
static void say(int32_t number) {
    UCSR0B = _BV(TXEN0);
    put('=');
    for (int shift = 28; shift >= 0; shift -= 4) put("0123456789abcdef"[(uint32_t)number >> shift & 15]);
    put('\n');
}
__attribute__((destructor)) static void finish(void) {
    cli();
    sleep_mode();
}
"""


def simulated(folder, chip):
    command = [runtimes.program("simavr"), "-m", chip, "-f", "16000000", "main.elf"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True, timeout=120)
    return done.stdout + done.stderr


def numbers_said(source, folder, chip, compiler):
    (folder / "main.c").write_text(_SERIAL + source)
    options = f"-mmcu={chip} -Os -Wall -Wextra -Werror -ffunction-sections -fdata-sections -Wl,--gc-sections"
    command = [
        runtimes.program(compiler[0]),
        *compiler[1:],
        *options.split(),
        "main.c",
        "-lm",
        "-o",
        "main.elf",
    ]
    subprocess.run(command, cwd=folder, check=True)
    return np.frombuffer(bytes.fromhex("".join(re.findall("=([0-9a-f]{8})", simulated(folder, chip)))), ">i4")


def symbols(folder):
    listed = subprocess.check_output(["avr-nm", "-C", folder / "main.elf"], text=True)
    return {name.partition(".")[0]: int(place, 16) for place, name in re.findall(r"(\w+) \w (\S+)", listed)}


@pytest.mark.parametrize(
    ("dtype", "components", "compiler"),
    [("int16", 100, AS_C), ("int16", 100, AS_A_SKETCH), ("float32", 59, AS_C)],
)
def test_two_large_headers_share_a_mega_and_leave_it_its_near_flash(dtype, components, compiler, tmp_path):
    mixtures = {name: random_mixture(seed, 16, components, gap=12) for seed, name in enumerate("ab")}
    call = {
        "int16": "int16_t q[16]; M_result r; M_quantise(x, q); say(M_predict(q, &r)); say(r.certified);",
        "float32": "float s[3]; say(M_predict(x, s)); say(M_certified(s));",
    }[dtype]
    source, steps, expected = "", "", []
    for name, mixture in mixtures.items():
        runtimes.exported(gmmnet.compile(mixture, dtype=dtype), tmp_path / f"{name}.h")
        assert int(re.search(r"constants take (\d+)", (tmp_path / f"{name}.h").read_text())[1]) > 36_000
        rows = mixture.means[:: components // 12]
        source += f'#include "{name}.h"\n'
        source += f"static const float {name}_rows[] PROGMEM = {{{','.join(map(str, rows.ravel()))}}};\n"
        steps += f"for (int i = 0; i < {len(rows)}; i++) {{ memcpy_P(x, {name}_rows + 16 * i, sizeof x); "
        steps += call.replace("M_", f"{name}_") + "}\n"
        expected += reference.log_joint(mixture, rows).argmax(axis=1).tolist()
    source += f"int main(void) {{ float x[16];\n{steps} return 0; }}\n"
    labels, certified = numbers_said(source, tmp_path, "atmega2560", compiler).reshape(-1, 2).T
    assert labels.tolist() == expected
    assert certified.all()
    assert symbols(tmp_path)["_etext"] > 80_000


def test_level_names_stay_in_an_unos_flash(tmp_path):
    names = [f"station {number}" for number in range(200)]
    described = {"levels": [{"column": 0, "values": names}], "warps": [], "marked": []}
    mixture = mixed_mixture(0, 0, (200,)).replace(described=described)
    runtimes.exported(gmmnet.compile(mixture, dtype="int16"), tmp_path / "model.h")
    calls = "".join(
        f'say(model_level_code(0, "{text}"));' for text in ("station 17", " station 199", "station")
    )
    source = f'#include "model.h"\nint main(void) {{ {calls} return 0; }}\n'
    assert numbers_said(source, tmp_path, "atmega328p", AS_C).tolist() == [17, 199, -1]
    assert symbols(tmp_path)["_end"] - symbols(tmp_path)["__data_start"] < 100


# The simulator has no keyboard, so the sketch's serial port reads from a string and writes to the real one.
_TYPIST = r"""
#include <Arduino.h>
#include <avr/sleep.h>
struct Typist : Stream {
    const char *typed = "0.1, 0\n5,5.5\r\n900, 0\n1, 2, 3\nhello\n";
    void begin(long rate) { Serial.begin(rate); }
    size_t write(uint8_t byte) { return Serial.write(byte); }
    int read() { return *typed ? *typed++ : -1; }
    int peek() { return *typed; }
    int available() {
        if (*typed) return 1;
        Serial.flush();
        cli();
        sleep_mode();
        return 0;
    }
} typist;
#define Serial typist
"""


def test_the_sketch_builds_against_the_arduino_core_and_classifies(tmp_path):
    if not ARDUINO.exists():
        pytest.skip("arduino-core-avr is not installed")
    mixture = gmmnet.Mixture([0.5, 0.5], [[0, 0], [5, 5]], np.ones((2, 2)), ["oak", "elm"])
    runtimes.exported(gmmnet.compile(mixture, dtype="int16"), tmp_path / "model.h")
    core, sketch = (
        ARDUINO / "cores/arduino",
        (runtimes.ROOT / "examples/arduino/flowers/flowers.ino").read_text(),
    )
    options = [
        "-mmcu=atmega328p",
        "-DF_CPU=16000000L",
        "-DARDUINO=10819",
        "-DARDUINO_ARCH_AVR",
        "-Os",
        "-flto",
    ]
    options += ["-ffunction-sections", "-fdata-sections", f"-I{core}", f"-I{ARDUINO / 'variants/standard'}"]
    as_cpp = [
        runtimes.program("avr-g++"),
        *options,
        "-std=gnu++11",
        "-fno-exceptions",
        "-fno-threadsafe-statics",
    ]
    parts = [
        core / f"{name}.cpp"
        for name in ("main", "HardwareSerial", "HardwareSerial0", "Print", "Stream", "abi")
    ]
    subprocess.run([*as_cpp, "-w", "-c", *parts], cwd=tmp_path, check=True)
    subprocess.run(["avr-gcc", *options, "-c", core / "wiring.c", core / "hooks.c"], cwd=tmp_path, check=True)
    for opening in ("#include <Arduino.h>\n", _TYPIST):  # the first is all that the Arduino tools add
        (tmp_path / "sketch.cpp").write_text(opening + sketch)
        linking = [*tmp_path.glob("*.o"), "-Wl,--gc-sections", "-o", "main.elf"]
        subprocess.run(
            [*as_cpp, "-Wall", "-Wextra", "-Werror", "sketch.cpp", *linking], cwd=tmp_path, check=True
        )
    answers = re.findall(
        r"\w+, certified|none of|Type one", re.sub(r"\x1b\[\d+m", "", simulated(tmp_path, "atmega328p"))
    )
    assert answers == ["oak, certified", "elm, certified", "none of", "Type one", "Type one"]
