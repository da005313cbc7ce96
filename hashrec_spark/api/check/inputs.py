"""Read the first rows of each input with the run's own readers."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, cast

from pyspark.sql import DataFrame

from hashrec_spark.api.check.findings import Unsure
from hashrec_spark.api.run import Run
from hashrec_spark.errors import ConfigError, DataError
from hashrec_spark.io.input.checks import Checked, Tally
from hashrec_spark.io.input.events import choose_goal
from hashrec_spark.io.input.parse import Request
from hashrec_spark.io.input.plan import INPUTS, Plan, make_plan
from hashrec_spark.io.input.read import NO_INPUT, Flow
from hashrec_spark.io.input.settings import ITEMS, InputSettings
from hashrec_spark.io.input.sources import Part, Source
from hashrec_spark.layout import Layout
from hashrec_spark.research.presets import preset_plan
from hashrec_spark.warehouse.window import window_start

FIRST_ROWS = 100_000
ROWS = "interactions"


@dataclass
class _Head:
    """A source, cut short. One task takes its partitions in turn, and stops once it has enough."""

    source: Source
    whole: list[Part] = field(default_factory=list)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.source, name)

    def parts(self, *arguments: Any) -> list[Part]:
        self.whole = self.source.parts(*arguments)
        return [replace(part, rows=part.rows.coalesce(1).limit(FIRST_ROWS)) for part in self.whole]


class Inputs:
    """Each input is read alone, so that one that fails hides nothing of another."""

    def __init__(self, run: Run, settings: InputSettings) -> None:
        self.run, self.settings = run, settings
        self.layout = Layout(names=settings.names)
        self.checked: dict[str, Checked] = {}
        self.parts: list[Part] = []
        """All of the interactions, unchecked."""

    @property
    def given(self) -> list[str]:
        settings = self.settings
        needed = settings.dataset or not (settings.append and settings.is_given)
        return [kind for kind in INPUTS if getattr(settings, kind) or (kind == ROWS and needed)]

    def rows(self, kind: str) -> DataFrame | None:
        return self.checked[kind].rows if kind in self.checked else None

    def read(self, kind: str) -> str:
        plan = self._plan(kind)
        request: Request | None = getattr(plan, kind)
        if request is None:
            raise ConfigError(NO_INPUT)
        head = _Head(request.source)
        if kind != ITEMS:  # the rules are tried on every item
            request = replace(request, source=cast(Source, head))
        own = Plan(None, mutual=plan.mutual, genres=plan.genres, values=plan.values)
        # The first rows cannot tell what is rare in the whole.
        settings = self.settings.model_copy(update={"goal": (), "core": 0, "commonest": {}})
        earlier = [self.checked[ROWS].tally if ROWS in self.checked else Tally(rows=0)]
        flow = Flow(
            self.run.spark,
            replace(own, **cast(Any, {kind: request})),
            settings,
            earlier=() if kind == ROWS else earlier,
        )
        layout = flow.run()
        self.checked[kind], tally = flow.tables[kind], flow.tables[kind].tally
        roles = tally.roles.items()
        cut = kind != ITEMS and tally.read >= FIRST_ROWS
        found = [role if name in (role, "") else f"{role} = {name}" for role, name in roles]
        found = [f"{'the first ' * cut}{tally.read:,} rows", *found]
        found += [f"{tally.rejected:,} rejected"] * bool(tally.rejected)
        if kind == ROWS:
            self.layout, self.parts = layout, head.whole
            if length := self.settings.window_milliseconds:
                window_start(self.checked[kind].rows, length)
            found += self._goal(tally, cut)
        return ", ".join(found)

    def _plan(self, kind: str) -> Plan:
        others = {*INPUTS, *(() if kind == ROWS else ("dataset", "path", "genres"))} - {kind}
        settings = self.settings.model_copy(update=dict.fromkeys(others))
        return make_plan(self.run.spark, settings, {kind: self.run.frames.get(kind)}, preset_plan)

    def _goal(self, tally: Tally, cut: bool) -> list[str]:
        try:
            goal = choose_goal(tally.events, self.settings.goal)
        except DataError as error:
            if tally.events and (cut or self.settings.append):
                raise Unsure(f"In the {tally.read:,} rows that were read: {error}") from None
            raise
        return [f"goal = {' or '.join(goal)}"] if goal else []
