"""Installs as a user makes them, outside the checkout."""

import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from tests.platform.conftest import ROOT, environment, run

# A cache would keep 1.4 GB for each build of pyspark.
UV = [sys.executable, "-m", "uv", "--quiet", "--no-cache"]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the working tree's package, whatever has been committed."""
    folder = tmp_path_factory.mktemp("source")
    caches = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "hashrec_spark", folder / "hashrec_spark", ignore=caches)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "Add"]):
        run(["git", *step], folder)
    return folder


@pytest.fixture(scope="module")
def wheel(source):
    run([*UV, "build", "--wheel", f"--python={sys.executable}"], source)
    (built,) = source.glob("dist/*.whl")
    return built


def install(requirement, folder):
    run([*UV, "venv", "--allow-existing", f"--python={sys.executable}", "env"], folder)
    run([*UV, "pip", "install", "--python=env", requirement], folder)
    return folder / "env" / "bin"


@pytest.fixture(scope="module")
def bare(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("bare"))


def test_the_wheel_is_typed_and_brings_no_pyspark(wheel, bare):
    assert "hashrec_spark/py.typed" in zipfile.ZipFile(wheel).namelist()
    assert not list(bare.parent.glob("lib/*/site-packages/pyspark*"))
    assert "recommend" in run([bare / "hashrec", "--help"], bare)
    with pytest.raises(AssertionError, match="Install the `spark` extra"):
        run([bare / "hashrec", "demo"], bare)


def test_kernels_need_no_writable_folder(bare, wheel, tmp_path):
    zipfile.ZipFile(wheel).extractall(tmp_path)
    # A file where each cache would go stops root too, as permissions would not.
    for package in tmp_path.rglob("__init__.py"):
        Path(package.parent, "__pycache__").touch()
    code = """
import numpy as np
from hashrec_spark.arrays import Csr
from hashrec_spark.kernels import topk
codes = np.array([[0], [7], [1]], np.uint64)
listed = topk.catalogue(codes, 8, np.arange(3, dtype=np.int32))
print(topk.__file__, topk.nearest(listed, codes[:1], 3, Csr.empty(1))[0])
"""
    env = environment(HOME=os.devnull, XDG_CACHE_HOME=os.devnull)
    printed = run([bare / "python", "-c", code], tmp_path, env)
    assert printed.strip() == f"{tmp_path}/hashrec_spark/kernels/topk.py [[0 2 1]]"
    assert not list(tmp_path.rglob("*.kernel"))


def test_the_demo_runs_from_a_wheel(wheel, tmp_path):
    commands = install(f"{wheel}[spark]", tmp_path)
    printed = run([commands / "hashrec", "demo"], tmp_path)
    assert printed.count("\nUser ") == 3
    assert re.search(
        r"(?m)^when +event +item +title +\| +rank +item +title +reason +because", printed
    )


def test_a_run_works_from_a_git_url(source, inputs, tmp_path):
    commands = install(f"hashrec-spark[spark] @ git+{source.as_uri()}", tmp_path)
    given = ["--interactions", inputs / "ratings.parquet", "--k", "2", "--export", "recs.csv"]
    run([commands / "hashrec", "run", *given], tmp_path)
    lines = (tmp_path / "recs.csv").read_text().splitlines()
    assert lines[0] == "user,item,rank,score,origin"
    assert len(lines) == 1 + 2 * 400
