"""A standalone cluster of two workers with one core each, on the loopback address."""

import os
import shutil
import sys
from pathlib import Path

from hashrec_spark.engine import jvm
from tests.platform.conftest import (
    LOOPBACK,
    ON_LOOPBACK,
    ROOT,
    SPARK,
    conf,
    environment,
    free_port,
    started,
    wait_for,
)


class Cluster:
    def __init__(self, folder, stack, memory="1g", **variables):
        self.folder, port = folder, free_port()
        self.url = f"spark://{LOOPBACK}:{port}"
        # The interpreter that the virtual environment was made from, and a home that is no folder.
        path = [Path(sys.base_prefix, "bin"), Path(shutil.which("java")).parent, "/usr/bin", "/bin"]
        (library,) = SPARK.glob("jars/scala-library-*")
        self.env = environment(
            PATH=os.pathsep.join(map(str, path)),
            HOME=os.devnull,
            SPARK_HOME=SPARK,
            SPARK_SCALA_VERSION=library.name.removeprefix("scala-library-")[:4],
            SPARK_MASTER_OPTS="-Dspark.master.rest.enabled=false",
            SPARK_LOCAL_DIRS=folder / "scratch",
            **variables,
        )
        self._start(stack, "master", "master.Master", "elected leader", "--port", port)
        self.workers = [
            self._start(
                stack,
                name,
                "worker.Worker",
                "Successfully registered",
                *("--cores", 1, "--memory", memory, "--work-dir", folder / name, self.url),
            )
            for name in ("worker-1", "worker-2")
        ]

    def _start(self, stack, name, kind, ready, *arguments):
        log = self.folder / f"{name}.log"
        command = [SPARK / "bin" / "spark-class", f"org.apache.spark.deploy.{kind}"]
        command += ["--host", LOOPBACK, "--webui-port", free_port(), *arguments]
        process = stack.enter_context(started(command, log, self.env))
        wait_for(lambda: ready in log.read_text(), process, log)
        return process

    def submitted(self, script, arguments, settings, log):
        """A context that gives the driver's JVM."""
        own = {
            "spark.executor.bindAddress": LOOPBACK,
            "spark.executor.cores": 1,
            "spark.jars": ",".join(map(str, jvm.delta_jars())),
        }
        command = [
            SPARK / "bin" / "spark-submit",
            f"--master={self.url}",
            f"--properties-file={ROOT / 'deploy' / 'spark.properties'}",
            *conf(ON_LOOPBACK | own | settings),
        ]
        return started([*command, script, *arguments], log, self.env)

    def kill_an_executor(self):
        next(c for w in self.workers for c in w.children() if c.name() == "java").kill()
