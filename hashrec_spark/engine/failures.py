"""Shorten a failure in Spark, whose own message holds the JVM's or a worker's trace."""

import re


def cause_of(error: Exception) -> str:
    """One line."""
    lines = [line for line in str(error).splitlines() if line[:1].strip()]
    named = [line for line in lines if re.match(r"(Caused by|): |[\w.]+(Error|Exception): ", line)]
    return re.sub(r"^(Caused by|): ", "", (named or lines or [""])[-1 if named else 0])[:1000]
