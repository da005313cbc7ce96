"""What each check found. A failure is noted, and the next check goes on."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Literal, NamedTuple

from hashrec_spark.engine.failures import cause_of
from hashrec_spark.errors import HashrecError


class Unsure(Exception):
    """A check could not be made, or found something that may be harmless."""


class Finding(NamedTuple):
    state: Literal["ok", "note", "FAILED"]
    subject: str
    text: str


class Findings(list[Finding]):
    def attempt(self, subject: str, check: Callable[[], str], advice: str = "") -> bool:
        """Return whether it did not fail. ``advice`` follows a failure that is not our own."""
        try:
            self.append(Finding("ok", subject, check()))
        except Unsure as doubt:
            self.append(Finding("note", subject, str(doubt)))
        except HashrecError as error:
            self.append(Finding("FAILED", subject, str(error)))
        except Exception as error:
            if "HASHREC_TRACE" in os.environ:
                raise
            self.append(Finding("FAILED", subject, f"{cause_of(error)}\n{advice}".strip()))
        return self[-1].state != "FAILED"

    @property
    def failures(self) -> int:
        return sum(finding.state == "FAILED" for finding in self)

    def __str__(self) -> str:
        width = max(len(finding.subject) for finding in self)
        return "\n".join(
            f"{state:7} {subject:{width}}  {text}".replace("\n", "\n" + " " * (width + 10))
            for state, subject, text in self
        )
