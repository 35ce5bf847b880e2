"""Threads, forks, other vector widths, and the compiled code's life on disk."""

import os
import platform
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from llvmlite import binding

import gmmnet
from samples import random_mixture

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent
# Numba's target, and the bytes in one of its registers.
NARROWER_TARGETS = {
    "AVX2": ("haswell", "+avx,+avx2,+fma", 32),
    "SSE2": ("x86-64", "+sse2", 16),
}
SMALL_KERNEL = """
import numpy
from gmmnet.scoring.simd.compiling import Kernel, Loop
from gmmnet.scoring.simd.probe_part import answer
from gmmnet.scoring.simd.vectors import pointer

@Kernel
def probe(cells):
    return pointer(cells)[0] + answer()

@Loop
def allocating(cells):
    return numpy.zeros(1)[0] + cells[0]

print(probe(numpy.zeros(1)) + allocating(numpy.zeros(1)))
"""
SMALL_PART = "from gmmnet.scoring.simd.compiling import inline\n\n@inline\ndef answer():\n    return {}\n"


@pytest.fixture(autouse=True)
def on_the_kernels(monkeypatch):
    monkeypatch.setenv("GMMNET_BACKEND", "simd")


def python(*arguments, **environment):
    done = subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_results_do_not_depend_on_the_number_of_threads():
    mixture = random_mixture(0, columns=16, components=64)
    X = mixture.sample(9001, 0)[0]
    X[::3, 2], X[::7, 5] = np.nan, np.nan
    for n_jobs in (None, -1, -2, 3, 1000):
        np.testing.assert_array_equal(mixture.log_joint(X, n_jobs), mixture.log_joint(X, 1))


def test_many_threads_may_score_single_rows_and_batches_at_once():
    X = random_mixture(1, columns=20, components=16).sample(1000, 0)[0]
    expected, unused = (random_mixture(1, columns=20, components=16) for _ in range(2))

    def score(_):
        return np.concatenate(
            [*(unused.log_joint(row[None]) for row in X), unused.log_joint(np.tile(X, (20, 1)))]
        )

    with ThreadPoolExecutor(4) as pool:
        for scores in pool.map(score, range(4)):
            np.testing.assert_array_equal(scores, np.tile(expected.log_joint(X), (21, 1)))


AFTER_THREADED_SCORING = """
import os, signal, threading, numpy
from samples import random_mixture
mixture = random_mixture(2, columns=16, components=64)
X = mixture.sample(9000, 0)[0]
expected = mixture.log_joint(X)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_child_scores_on_threads_of_its_own():
    script = """
if os.fork() == 0:
    signal.alarm(60)
    os._exit(int(not numpy.array_equal(mixture.log_joint(X), expected)))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert python("-c", AFTER_THREADED_SCORING + script, PYTHONPATH=_search_path()).stdout == "0\n"


def test_a_thread_that_outlives_the_main_one_can_still_score():
    script = """
def late():
    threading.main_thread().join()
    print(numpy.array_equal(mixture.log_joint(X), expected))
threading.Thread(target=late).start()
"""
    assert python("-c", AFTER_THREADED_SCORING + script, PYTHONPATH=_search_path()).stdout == "True\n"


def _search_path():
    return os.pathsep.join([str(Path(gmmnet.__file__).parents[1]), str(HERE.parent)])


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="these targets are x86")
@pytest.mark.parametrize("target", NARROWER_TARGETS)
def test_narrower_vectors_pass_the_same_tests(target):
    name, features, register_bytes = NARROWER_TARGETS[target]
    if not all(binding.get_host_cpu_features().get(feature[1:]) for feature in features.split(",")):
        pytest.skip(f"this processor lacks {target}")
    files = [str(HERE / f"test_{topic}.py") for topic in ("scoring", "missing", "expectation")]
    script = f"""
import sys, pytest
from gmmnet.scoring.simd.vectors import REGISTER_BYTES
assert REGISTER_BYTES == {register_bytes}
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "-k", "simd and not memory", *{files}]))
"""
    python("-c", script, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features)


@pytest.fixture
def installation(tmp_path):
    """A fresh copy of the package, with one more kernel that is quick to compile."""
    shutil.copytree(
        Path(gmmnet.__file__).parent, tmp_path / "gmmnet", ignore=shutil.ignore_patterns("__pycache__")
    )
    (tmp_path / "gmmnet/scoring/simd/probe.py").write_text(SMALL_KERNEL)
    (tmp_path / "gmmnet/scoring/simd/probe_part.py").write_text(SMALL_PART.format(1))
    return tmp_path


def run_probe(installation, **environment):
    """What the kernel gave, and whether it said that it was compiling."""
    done = python(
        "-Bc",
        "import gmmnet.scoring.simd.probe",
        PYTHONPATH=str(installation),
        NUMBA_CACHE_DIR="",
        **environment,
    )
    return float(done.stdout), "compiling" in done.stderr


def test_only_the_first_run_compiles_until_an_inlined_file_changes_or_the_cache_is_damaged(installation):
    assert run_probe(installation) == (1, True)
    assert run_probe(installation) == (1, False)
    (installation / "gmmnet/scoring/simd/probe_part.py").write_text(SMALL_PART.format(2))
    assert run_probe(installation) == (2, True)
    for cached in installation.glob("gmmnet/scoring/simd/__pycache__/*.nb?"):
        cached.write_bytes(cached.read_bytes()[:20])
    assert run_probe(installation) == (2, True)
    assert run_probe(installation) == (2, False)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep the user's cache elsewhere")
def test_a_read_only_installation_caches_for_its_user_or_not_at_all(installation):
    # A file in the folder's place stops even the superuser, whom permissions do not.
    blocked = installation / "gmmnet/scoring/simd/__pycache__"
    blocked.touch()
    assert run_probe(installation, XDG_CACHE_HOME=str(blocked), HOME=str(blocked)) == (1, True)
    assert run_probe(installation, XDG_CACHE_HOME=str(installation / "cache")) == (1, True)
    assert run_probe(installation, XDG_CACHE_HOME=str(installation / "cache")) == (1, False)


FIT_AND_PREDICT = """
import hashlib, sys, numpy, gmmnet
from fitting_tables import blanked, skewed_classes
X, y = skewed_classes(0, rows={rows})
mixture = gmmnet.MixtureClassifier(tune={tune}).fit(blanked(X, 0.05), y).mixture_
print("numba" in sys.modules, hashlib.sha256(mixture.covariances).hexdigest(), sum(mixture.predict(X) == y))
"""


def fit_and_predict(rows, tune=True, preamble="", **environment):
    environment = {"PYTHONPATH": _search_path(), "GMMNET_BACKEND": "auto"} | environment
    done = python("-c", preamble + FIT_AND_PREDICT.format(rows=rows, tune=tune), **environment)
    return done.stdout.split(), done.stderr


@pytest.mark.parametrize("tune", [False, True])
def test_a_small_job_compiles_only_its_trees_and_gives_one_model_whatever_is_cached(tune, tmp_path):
    fit_and_predict(20_000, tune=False)
    (warm, _), (cold, said) = (
        fit_and_predict(500, tune),
        fit_and_predict(500, tune, NUMBA_CACHE_DIR=str(tmp_path)),
    )
    assert cold == warm
    built = {path.name.partition(".")[0] for path in tmp_path.rglob("*.nb?")}
    assert (cold[0], bool(said), built) == (("True", True, {"trees"}) if tune else ("False", False, set()))


def test_the_command_fits_and_labels_a_small_table_without_compiling(tmp_path):
    np.savetxt(tmp_path / "t.csv", random_mixture(0).sample(500, 0)[0], delimiter=",")
    script = f"""
import os
from gmmnet import cli
os.chdir({str(tmp_path)!r})
print(cli.run("fit t.csv -o m.gmmnet".split()), cli.run("predict m.gmmnet t.csv -o p.csv".split()))
"""
    assert python("-c", script, GMMNET_BACKEND="auto", NUMBA_CACHE_DIR=str(tmp_path)).stdout.endswith("0 0\n")
    assert list(tmp_path.rglob("*.nb?")) == []


def test_scoring_row_by_row_soon_earns_the_one_kernel_that_it_uses(tmp_path):
    script = """
from samples import random_mixture
mixture = random_mixture(0)
for row in mixture.sample(5000, 0)[0]:
    mixture.predict(row[None])
"""
    done = python(
        "-c", script, PYTHONPATH=_search_path(), GMMNET_BACKEND="auto", NUMBA_CACHE_DIR=str(tmp_path)
    )
    assert done.stderr.count("compiling") == 1
    assert [path.name.partition("-")[0] for path in tmp_path.rglob("*.nbc")] == ["score_kernel._score"]


@pytest.mark.parametrize(
    "damage",
    [
        "import sys; sys.modules['numba'] = None",
        "from numba.core import cgutils; del cgutils.true_bit",
        "from numba.core import caching; del caching.Cache._load_overload",
    ],
    ids=["on import", "a name", "on building"],
)
def test_if_numba_has_moved_that_is_said_once_and_numpy_does_the_work(damage):
    (_, *found), said = fit_and_predict(500, preamble=damage, GMMNET_BACKEND="simd")
    assert said.count("runs on NumPy") == 1
    assert found == fit_and_predict(500, GMMNET_BACKEND="numpy")[0][1:]
