"""PySpark's daemon for an embedded Spark on Linux, without a wait of 40 ms in each small task.

The JVM holds a task's rows back until the function before them is acknowledged (Nagle's algorithm),
and Linux delays that acknowledgement on a connection that has just answered.
"""

import socket
from collections.abc import Callable
from functools import partial

from pyspark import daemon


def _promptly(serve: Callable[..., int], connection: socket.socket, authenticated: bool) -> int:
    for option in (socket.TCP_QUICKACK, socket.TCP_NODELAY):
        connection.setsockopt(socket.IPPROTO_TCP, option, 1)
    return serve(connection, authenticated)


if __name__ == "__main__":
    daemon.worker = partial(_promptly, daemon.worker)
    daemon.manager()
