"""Kinds of event, and which of them lists should bring about."""

from collections.abc import Sequence

from hashrec_spark.errors import DataError
from hashrec_spark.progress import log

MAX_EVENTS = 32
UNKNOWN = "unknown"
"""The event of a row that names none."""
_WORDS = "buy bought purchase purchased purchases order ordered transaction sale sold conversion"
PURCHASES = {*_WORDS.split(), "order completed", "order_completed", "order placed", "order_placed"}
COMMON = PURCHASES | {"view", "pv", "click", "cart", "addtocart", "add_to_cart", "like", "play"}


def choose_goal(events: Sequence[str], given: Sequence[str]) -> tuple[str, ...]:
    """The goal among the events that occur. Empty means all of them."""
    listed = ", ".join(events)
    if given and not events:
        raise DataError(
            "input.goal is set, but the interactions have no event column. Name yours with "
            "--set input.columns.event=NAME."
        )
    if absent := [event for event in given if event not in events]:
        raise DataError(f"The goal {absent[0]!r} never occurs. The events are: {listed}.")
    goal = tuple(given or (event for event in events if event in PURCHASES))
    if goal:
        why = "input.goal says so" if given else "a purchase; input.goal overrides this"
        log.info("Of the events %s, the goal is %s: %s", listed, ", ".join(goal), why)
    elif events:
        log.info("All of the events %s are the goal, unless input.goal names some", listed)
    return goal
