"""What Windows and Apple's GPUs do differently, as far as a Linux machine can play their part."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

import export_runtimes as runtimes
import gmmnet
from gmmnet.cli import console
from gmmnet.exporters.c import runner
from samples import mixed_mixture, random_mixture


@pytest.mark.parametrize(("platform", "is_private"), [("win32", False), ("linux", True)])
def test_a_draft_has_a_private_folder_except_on_windows(platform, is_private, tmp_path, monkeypatch):
    """There Python gives a folder of mode 0o700 an access list, which its files keep when they move."""
    modes, make, mixture = [], os.mkdir, random_mixture(0)
    gmmnet.save(mixture, tmp_path / "model.gmmnet")
    monkeypatch.setattr(os, "mkdir", lambda path, mode=0o777: (modes.append(mode), make(path, mode)))
    monkeypatch.setattr(sys, "platform", platform)
    gmmnet.save(mixture, tmp_path / "model.gmmnet")
    assert [mode == 0o700 for mode in modes] == [is_private]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (r"C:\msys64\ucrt64\bin\gcc.exe", [r"C:\msys64\ucrt64\bin\gcc.exe"]),
        (r'"C:\Program Files\LLVM\bin\clang.exe" -m64', [r"C:\Program Files\LLVM\bin\clang.exe", "-m64"]),
    ],
)
def test_a_windows_path_in_cc_keeps_its_backslashes(given, words, monkeypatch):
    monkeypatch.setattr(runner.shutil, "which", lambda _name: None)
    monkeypatch.setattr(sys, "platform", "win32")
    assert runner._words(given) == words


def test_cc_may_be_a_bare_path_with_spaces(tmp_path, monkeypatch):
    (compiler := tmp_path / r"my \ cc").write_text(f'#!/bin/sh\nexec {runtimes.program("cc")} "$@"\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("CC", str(compiler))
    assert runner._find_compiler() == [str(compiler)]


@pytest.mark.parametrize("write", [lambda: console.say("row"), lambda: console.say_pieces([b"row\n"])])
def test_a_closed_pipe_on_windows_ends_quietly(write, tmp_path, monkeypatch):
    class Closed:
        buffer = property(lambda self: self)
        isatty = staticmethod(lambda: False)

        def write(self, _text):
            raise OSError(errno.EINVAL, "Invalid argument")

    with Path(tmp_path, "stdout").open("w") as file, monkeypatch.context() as patch:
        Closed.fileno = file.fileno
        patch.setattr(sys, "stdout", Closed())
        with pytest.raises(OSError, match="Invalid argument"):
            write()
        patch.setattr(sys, "platform", "win32")
        write()


def test_a_tensor_on_an_apple_gpu_is_worked_on_by_the_host(monkeypatch):
    monkeypatch.setenv("GMMNET_BACKEND", "numpy")
    torch = pytest.importorskip("torch")

    class OnApple(torch.Tensor):
        """It claims to be on MPS, can be copied from there, and takes part in no arithmetic."""

        device = torch.device("mps")

        @classmethod
        def __torch_function__(cls, function, types, arguments=(), options=None):
            result = super().__torch_function__(function, types, arguments, options)
            if function.__name__ == "cpu" or (
                function.__name__ == "to" and arguments[1:] == (torch.device("cpu"),)
            ):
                return result.as_subclass(torch.Tensor)
            assert function.__name__ == "detach" or not isinstance(result, torch.Tensor), function
            return result

    mixture = mixed_mixture(0)
    rows = torch.tensor(mixture.encode(mixture.sample(60, 0)[0]), dtype=torch.float32)
    assert mixture.predict(rows.as_subclass(OnApple)).tolist() == mixture.predict(rows).tolist()
    means = (
        gmmnet.MixtureDensity(1, shrinkage=0, warp=False).fit(rows[:, :1].as_subclass(OnApple)).mixture_.means
    )
    assert means.item() == pytest.approx(rows[:, 0].mean().item(), rel=1e-4)


@pytest.mark.slow
def test_numba_with_its_compiler_turned_off_is_named_as_the_cause():
    script = "import gmmnet; print(gmmnet.Mixture([1], [[0]], [[1]]).predict([[0]]))"
    settings = os.environ | {"NUMBA_DISABLE_JIT": "1", "GMMNET_BACKEND": "simd"}
    done = subprocess.run(
        [sys.executable, "-c", script], env=settings, capture_output=True, text=True, check=True
    )
    assert (done.stdout, done.stderr.partition(",")[0]) == ("[0]\n", "NUMBA_DISABLE_JIT is set")
