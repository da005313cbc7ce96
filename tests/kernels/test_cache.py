import errno
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from numba.core import config, types

import hashrec_spark
from hashrec_spark.kernels import jit, signatures

ROOT = Path(hashrec_spark.__file__).parents[1]
WHOLE = (types.int64,)
DIGEST = """
import numpy as np
from hashrec_spark.arrays import Csr
from hashrec_spark.kernels.history import digest
rows = Csr(np.array([0, 1]), np.zeros(1, "i4"), np.ones(1, "f4"))
print(digest(rows, np.ones(1, "u8"))[0], len(digest.stats.cache_misses))
"""


def double(number):
    return 2 * number


def triple(number):
    return 3 * number


def compilations(function):
    """Of a kernel that has no memory of earlier calls, as in a new process."""
    kernel = jit.jit(function)
    assert kernel(4) == function(4)
    return len(kernel.stats.cache_misses)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def test_a_damaged_entry_is_compiled_again(folder):
    assert [compilations(double), compilations(double)] == [1, 0]
    (entry,) = folder.glob("*.kernel")
    entry.write_bytes(entry.read_bytes()[:-9])
    assert [compilations(double), compilations(double)] == [1, 0]


def test_a_full_disk_costs_only_time(folder, monkeypatch):
    def half_written(path, _):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", half_written)
    assert [compilations(double), compilations(double)] == [1, 1]
    assert {path.suffix for path in folder.iterdir()} == {".lock"}


def test_who_waits_for_a_kernel_compiles_another_and_then_reads_the_first(folder, monkeypatch):
    assert compilations(double) == 1
    (entry,) = folder.glob("*.kernel")
    hidden, helped = entry.rename(folder / "hidden"), threading.Event()
    waiting, later = jit.jit(double), jit.jit(triple)

    def usual():
        yield later, WHOLE
        helped.set()

    monkeypatch.setattr(signatures, "usual", usual)
    with waiting.cache.claimed(WHOLE):
        thread = threading.Thread(target=waiting, args=[4])
        thread.start()
        assert helped.wait(60)
        assert (waiting.signatures, later.signatures) == ([], [WHOLE])
        hidden.rename(entry)
    thread.join()
    assert (len(waiting.stats.cache_hits), len(waiting.stats.cache_misses)) == (1, 0)


def test_a_stuck_process_is_not_waited_for_for_ever(folder, monkeypatch):
    monkeypatch.setattr(jit, "_LONGEST_WAIT", 0.05)
    monkeypatch.setattr(signatures, "usual", lambda: iter(()))
    with jit.jit(double).cache.claimed(WHOLE):
        assert compilations(double) == 1


def python(folder, *arguments):
    own = {name: text for name, text in os.environ.items() if not name.startswith("NUMBA_")}
    own |= {"PYTHONPATH": str(folder), "XDG_CACHE_HOME": str(folder / "none")}
    return subprocess.check_output([sys.executable, *arguments], cwd=folder, env=own).split()


@pytest.mark.slow
def test_shipped_kernels_serve_at_another_path_until_what_they_call_changes(tmp_path):
    built, moved = tmp_path / "built", tmp_path / "moved"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "hashrec_spark", built / "hashrec_spark", ignore=ignored)
    listed = built / "hashrec_spark/kernels/signatures.json"
    (line,) = (own for own in listed.read_text().splitlines() if '"history.digest"' in own)
    listed.write_text(f"[{line.rstrip(',')}]")
    python(built, "-m", "hashrec_spark.kernels", "hashrec_spark/kernels/compiled")
    shutil.copytree(built, moved, ignore=ignored, copy_function=shutil.copy)
    before, compiled = python(moved, "-c", DIGEST)
    assert compiled == b"0"

    called = moved / "hashrec_spark/kernels/bits.py"
    called.write_text(called.read_text().replace("np.uint64(27)", "np.uint64(26)"))
    after, compiled = python(moved, "-c", DIGEST)
    assert compiled == b"1"
    assert after != before


@pytest.mark.slow
def test_the_usual_signatures_are_those_of_a_run(tmp_path):
    command = [sys.executable, "-m", "tests.kernels.usual_calls"]
    subprocess.run([*command, tmp_path / "found"], cwd=ROOT, check=True)
    found = (tmp_path / "found").read_text()
    assert found == signatures.LISTED.read_text(), f"Run python -m {command[-1]}"
