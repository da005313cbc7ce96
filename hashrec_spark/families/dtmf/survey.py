"""One look at a sample of the users settles how their rows are read, and which are held out."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from hashrec_spark.arrays import NO_TIME, Array, Csr
from hashrec_spark.core.history import History
from hashrec_spark.core.holdout import Holdout
from hashrec_spark.core.reading import Reading, fence
from hashrec_spark.engine.packing import Block
from hashrec_spark.families.data import INTERACTIONS, Data, history_of, is_goal, traits_of
from hashrec_spark.families.dtmf.settings import DTMFSettings
from hashrec_spark.kernels.timeline import EVIDENCE, KINDS, LIKE
from hashrec_spark.layout import USER, Layout

FIRST_DATE = 10**11
"""March 1973. Times that end before it are positions in a sequence."""
_DATED = 0.1  # the least share of the events with a time that makes a calendar
_USERS, _EVENTS = 20_000, 1_000_000  # about the most that the sample holds
_EVENTS_A_USER = 10_000  # so that no crawler is the whole sample
_EXAMPLES, _ENOUGH_RETURNING = 8000, 1000  # users
_LATEST_SHARES = (0.005, 0.01, 0.02, 0.03, 0.05, 0.08, 0.12)  # of the events, to hold out by date
_RECENCY = (0.35, 28, 0.55)
_PAIRS, _FOLLOWED = 2e8, 6e6  # what the two tables may cost, down to 50 events a user
_READS, _FEWEST_READS, _MOST_READS = 1.5e8, 1200, 10_000  # for all users; for one
_TRAITS, _KEPT = 1024, 1000
_LOW = 0.3  # of a rating scale


@dataclass(frozen=True)
class Survey:
    reading: Reading
    holdout: Holdout
    timed: bool
    now: int
    span: float
    """From the first event to the last, outliers aside; 0 unless all users share one calendar."""
    paired: int
    followed: int
    """How many of a user's latest events make the neighbours, and the table of what follows."""
    reads: int
    """As ``Signals`` has it."""
    traits: Array
    """The commonest tokens of the profiles, ascending."""
    sample: History
    sample_traits: Csr
    """Some users, drawn at random, and the tokens of their profiles."""

    def details(self, layout: Layout, now: int) -> dict[str, Any]:
        """What an ``ItemSide`` needs of this."""
        known = {"events": layout.events, "clock": (now, self.span), "reads": self.reads}
        return {"reading": asdict(self.reading), **known}

    def now_under(self, holdout: Holdout | None) -> int:
        return min(self.now, holdout.cut) if holdout else self.now


def survey(data: Data, settings: DTMFSettings) -> Survey:
    users, layout = len(data.spaces[USER]), data.layout
    histories, values, profiles = zip(*data.blocks.map(partial(_sample, users)), strict=True)
    entries = Csr.stack([history.entries for history in histories])
    times, events = (np.concatenate([history[c] for history in histories]) for c in (3, 4))
    active, tokens = np.flatnonzero(entries.lengths), Csr.stack(profiles)
    sample = History(*entries, times, events).take(active)
    scale, lengths = users / max(len(entries.lengths), 1), sample.entries.lengths
    firsts, lasts = times[sample.indptr[:-1]], times[sample.indptr[1:] - 1]
    timed, ranking = bool(np.any(firsts < lasts)), settings.objective == "ranking"
    reading = Reading(layout.values == "count", settings.positive_above if ranking else None)
    reading = _with_evidence(_with_scale(reading, np.concatenate(values)), sample, is_goal(layout))
    times = times[times != NO_TIME]
    now, span = _clock(sample)
    holdout, examples = Holdout(seed=settings.seed), float(_EXAMPLES)
    for share in _LATEST_SHARES if span else ():
        cut = int(np.quantile(times, 1 - share, method="lower"))
        returning = scale * float(np.sum((firsts <= cut) & (lasts > cut)))
        holdout = replace(holdout, cut=cut, returning=_EXAMPLES / max(returning, 1))
        examples = max(_ENOUGH_RETURNING - returning, 0)
        if returning >= _EXAMPLES:
            break
    limits = (1000, 700, 500, 300, 200, 150, 100, 70)
    traits, counts = np.unique(tokens.columns, return_counts=True)
    kept = np.arange(0, len(lengths), len(lengths) // _KEPT + 1)
    return Survey(
        replace(reading, recency=_RECENCY) if timed and ranking else reading,
        replace(holdout, others=examples / max(scale * float(np.sum(lengths > 1)), 1)),
        timed,
        now,
        span,
        next((n for n in limits if scale * np.square(np.minimum(lengths, n)).sum() <= _PAIRS), 50),
        next((n for n in limits if scale * np.minimum(lengths, n).sum() <= _FOLLOWED), 50),
        int(np.clip(_READS / users, _FEWEST_READS, _MOST_READS)),
        np.sort(traits[np.argsort(-counts, kind="stable")[: min(np.sum(counts >= 5), _TRAITS)]]),
        sample.take(kept),
        tokens.take(active[kept]),
    )


def plausible_times(times: Array) -> tuple[int, int]:
    """When the events begin, and the moment after which a time is taken for a mistake."""
    start, end = (int(t) for t in np.quantile(times, (0.002, 0.998), method="nearest"))
    return start, end + (end - start) // 20


def _clock(sample: History) -> tuple[int, float]:
    """The time of the latest real event, and the span. One row dated 2099 moves neither."""
    known = sample.where(sample.times != NO_TIME)
    if not len(times := known.times):
        return 0, 0.0
    start, end = plausible_times(times)
    now = int(times[times <= end].max())
    # Positions start again for each user, and say nothing of who came first.
    firsts = times[known.indptr[:-1][known.entries.lengths > 0]]
    shared = now >= FIRST_DATE or np.mean(firsts == firsts.min()) < 0.5
    return now, float(now - start) * bool(shared and len(times) >= _DATED * len(sample.times))


def _sample(users: int, block: Block) -> tuple[History, Array, Csr]:
    """Indexes follow the ids' hashes, so a block's first users are a random sample."""
    history, share = history_of(block), block.span.size / users
    active = np.flatnonzero(history.entries.lengths)
    lengths = np.minimum(history.entries.lengths[active], _EVENTS_A_USER)
    fitting = np.searchsorted(np.cumsum(lengths) - lengths, _EVENTS * share)
    count = int(min(fitting, np.ceil(_USERS * share)))
    rows = np.arange(active[count] if count < len(active) else block.span.size)
    history, merged = history.take(rows), block.part(INTERACTIONS).take(rows)
    values = merged.values[_thinned(merged)]
    return history.where(_thinned(history.entries)), values, traits_of(block, rows)


def _thinned(entries: Csr) -> Array:
    """Mark at most ``_EVENTS_A_USER`` of each row, evenly spaced, and ending with its last."""
    rows, steps = entries.rows, -(-entries.lengths // _EVENTS_A_USER)
    return np.asarray((entries.indptr[rows + 1] - 1 - np.arange(len(rows))) % steps[rows] == 0)


def _with_scale(reading: Reading, values: Array) -> Reading:
    strengths = reading.strengths(values).astype(np.float64)
    if not len(strengths):
        return reading
    low = float(np.quantile(strengths, 0.001, method="higher"))
    high = float(np.quantile(strengths, 0.999, method="lower"))
    least, most = fence(low, high) if len(strengths) > 10 else (-np.inf, np.inf)
    usual = (strengths >= least) & (strengths <= most) | (least == most)
    reading = replace(reading, usual=(float(strengths[usual].min()), float(strengths[usual].max())))
    if not reading.counts and reading.positive_above == 0:
        reading = replace(reading, like_above=_low_ratings_end(values[usual & (values > 0)]))
    likes = strengths[usual & reading.is_like(values)]
    return replace(reading, mean=float(likes.mean()) if len(likes) and likes.mean() > 0 else 1.0)


def _low_ratings_end(values: Array) -> float:
    """A scale has whole or half steps. Prices have not, and counts grow rarer at every step."""
    top = float(values.max(initial=0))
    if not 3 <= top <= 100 or np.any(values * 2 % 1):
        return -np.inf
    counts = np.bincount(np.ceil(values).astype(np.int64))[1:]
    if (
        counts[0]
        and np.all(np.diff(counts) <= 3 * np.sqrt(counts[:-1]))
        and counts[0] > 2 * counts[-1]
    ):
        return -np.inf
    if top > 10 and np.mean(values > top / 2) < 0.3:
        return -np.inf
    return 1 + _LOW * (top - 1)


def _with_evidence(reading: Reading, sample: History, goal: Array) -> Reading:
    """A type of event is worth more the more often its pairs of user and item reach the goal."""
    kinds, worth = np.full(len(goal), LIKE), np.array(reading.worth)
    others = np.flatnonzero(~goal)
    counts = np.bincount(sample.events, minlength=len(goal))[others]
    kinds[others[np.argsort(-counts, kind="stable")]] = np.minimum(
        EVIDENCE + np.arange(len(others)), KINDS - 1
    )
    pairs, own = sample.entries.rows.astype(np.int64) << 32 | sample.items, kinds[sample.events]
    for kind in np.unique(kinds[others]):
        reached = np.isin(np.unique(pairs[own == kind]), pairs[own == LIKE])
        worth[kind] = max(np.sqrt((reached.sum() + 1) / (len(reached) + 10)), 0.1)
    return replace(reading, kinds=tuple(kinds.tolist()), worth=tuple(worth.tolist()))
