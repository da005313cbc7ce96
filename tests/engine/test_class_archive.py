import os
import subprocess
import sys

import pytest

from hashrec_spark.engine import class_archive, jvm

PROGRAM = """
import psutil
from hashrec_spark.engine import class_archive, session

with class_archive.recording():
    assert session.get_session().range(3).count() == 3
    (java,) = psutil.Process().children()
    print(any("hashrec/classes-" in own.path for own in java.memory_maps()))
"""


def test_classes_are_recorded_only_when_asked_and_where_java_can(tmp_path):
    assert class_archive.jvm_option("17 (mixed mode, sharing)", [tmp_path]) == ""
    with class_archive.recording():
        assert class_archive.jvm_option("17 (mixed mode)", [tmp_path]) == ""
        assert "Record" in class_archive.jvm_option("17 (mixed mode, sharing)", [tmp_path])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the JVM's memory maps")
def test_the_second_start_uses_the_archive_and_a_broken_one_does_no_harm(tmp_path):
    if "sharing" not in jvm.require_java("1g"):
        pytest.skip("this Java has no class data sharing")
    cache, jars = tmp_path / "my cache" / "hashrec", jvm.delta_jars()[0].parent
    cache.mkdir(parents=True)
    (cache / jars.name).symlink_to(jars)

    def uses_archive():
        env = os.environ | {"XDG_CACHE_HOME": str(cache.parent)}
        return subprocess.check_output([sys.executable, "-c", PROGRAM], env=env, text=True).strip()

    assert [uses_archive(), uses_archive()] == ["False", "True"]
    (archive,) = cache.glob("*.jsa")
    archive.unlink()
    archive.write_bytes(b"no archive" * 1000)
    assert uses_archive() == "False"
