"""What an embedded Spark needs from this machine: Java, and Delta's jars."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from platformdirs import user_cache_path

from hashrec_spark.errors import SetupError
from hashrec_spark.progress import log

OLDEST_JAVA = 17
# Maven also lists Hadoop, Jackson and Parquet, which Spark already ships.
_OWN_JARS = ("io.delta_*.jar", "io.unitycatalog_*.jar")


def require_java(heap: str) -> str:
    """Return how it describes itself, which depends on the size of the heap."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    advice = f"Install a JDK {OLDEST_JAVA} or later, and put it on PATH or in JAVA_HOME."
    if java is None:
        raise SetupError(f"Java was not found{f' in JAVA_HOME ({home})' if home else ''}. {advice}")
    command = [java, f"-Xmx{heap}", "-version"]
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    found = re.search(r'version "(?:1\.)?(\d+)', answer.stderr)
    if found is None:
        raise SetupError(f"{java} does not run. {advice}")
    if int(found[1]) < OLDEST_JAVA:
        raise SetupError(f"Java {found[1]} is too old. {advice}")
    return answer.stderr[found.start() :]


def version_of(distribution: str) -> str:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        raise SetupError(
            f"{distribution} is not installed. Install the `spark` extra: hashrec-spark[spark]."
        ) from None


def release(version: str) -> tuple[int, ...]:
    """The major and minor numbers of a version such as ``3.5.6-amzn-1``."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def delta_package() -> str:
    """The Maven coordinates of the Delta build for the installed pyspark."""
    spark = ".".join(version_of("pyspark").split(".")[:2])
    delta = version_of("delta-spark")
    suffix = "" if release(delta) < (4, 1) else f"_{spark}"
    return f"io.delta:delta-spark{suffix}_{'2.12' if spark == '3.5' else '2.13'}:{delta}"


def delta_jars() -> list[Path]:
    """Delta's jars, fetched on first use.

    ``spark.jars.packages`` would resolve them at every start, and put them on the path of every
    Python worker, which then reads each one's index again for every task.
    """
    package = delta_package()
    folder = user_cache_path("hashrec", ensure_exists=True) / package.replace(":", "_")
    if not folder.exists():
        log.info("Fetching %s from Maven (once)", package)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            _resolve(package, Path(scratch))
            try:
                Path(scratch, "jars").rename(folder)
            except OSError:
                if not folder.exists():  # otherwise another run was faster
                    raise
    return sorted(jar for pattern in _OWN_JARS for jar in folder.glob(pattern))


def spark_home() -> Path:
    from pyspark.find_spark_home import _find_spark_home

    return Path(_find_spark_home())


def _resolve(package: str, scratch: Path) -> None:
    (scratch / "empty.py").touch()
    submit = spark_home() / "bin" / "spark-submit"
    answer = subprocess.run(
        [submit, "--packages", package, "--conf", f"spark.jars.ivy={scratch}", "empty.py"],
        cwd=scratch,
        env={**os.environ, "PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"},
        capture_output=True,
        check=False,
    )
    if answer.returncode:
        raise SetupError(
            f"Could not fetch {package}. The first start needs Maven Central, or that package in "
            "the local Maven repository."
        )
