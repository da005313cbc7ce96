"""``pyspark.ml`` params, made from the fields of the settings so that each is declared once."""

from __future__ import annotations

import difflib
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

import numpy as np
from pydantic import Field
from pydantic.alias_generators import to_camel, to_snake
from pyspark.ml.param import Param, Params

from hashrec_spark.config import validated
from hashrec_spark.errors import ConfigError
from hashrec_spark.settings import Settings

S = TypeVar("S", bound=Settings)
C = TypeVar("C", bound=type["SettingsParams"])


class Columns(Settings):
    """What ``transform`` and the lists read and write."""

    user_col: str = Field("user", min_length=1)
    """The column of user ids, which may be integers or text."""
    item_col: str = Field("item", min_length=1)
    """The column of item ids: what is recommended."""
    prediction_col: str = Field("prediction", min_length=1)
    """The column that `transform` adds."""
    cold_start_strategy: Literal["nan", "drop"] = "nan"
    """What `transform` does with a row that has an id which the model has not learned."""


class Context(Settings):
    context_cols: tuple[str, ...] = Field(("context",), min_length=1)
    """`LHTD`: the columns that make a query together with `userCol`."""


class ValueColumns(Settings):
    rating_col: str = "rating"
    """The column of ratings or counts. With `""`, every row counts 1."""
    timestamp_col: str = ""
    """A column of times. With it, lists follow what each user did last."""


class EventColumns(Settings):
    event_col: str = ""
    """`DTMF`: a column of event types, such as view, cart and buy."""
    basket_col: str = ""
    """`DTMF`: a column of orders or sessions, for `boughtTogether`."""


class SettingsParams(Params):
    """Takes its params as keywords. ``with_params`` declares them."""

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(**self._defaults)
        self.setParams(**params)

    _defaults: dict[str, Any] = {}  # noqa: RUF012  # each subclass is given its own

    def setParams(self, **params: Any) -> Self:
        faults = []
        for name in params:
            if not self.hasParam(name):
                close = difflib.get_close_matches(name, list(self._defaults), 1)
                hint = f"Did you mean {close[0]}?" if close else "Leave it out."
                faults.append(f"{type(self).__name__} has no param {name}. {hint}")
        if faults:
            raise TypeError("\n".join(faults))
        return self._set(**params)

    def _given(self) -> dict[str, Any]:
        """What was set, in snake case. Some defaults depend on the objective."""
        return {to_snake(p.name): v for p, v in self._paramMap.items() if v is not None}

    def _section(self, kind: type[S], **fixed: Any) -> S:
        own = {key: value for key, value in self._given().items() if key in kind.model_fields}
        try:
            return validated(kind, own | fixed)
        except ConfigError as error:
            message = str(error)
            for key in kind.model_fields:
                message = message.replace(key, to_camel(key))
            raise ConfigError(message) from None

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


def with_params(kind: type[Settings], *only: str) -> Callable[[C], C]:
    """Give a class a param, a getter and a setter for each field of ``kind``, or for some."""

    def declare(cls: C) -> C:
        cls._defaults = dict(cls._defaults)
        for key in only or kind.model_fields:
            name, field = to_camel(key), kind.model_fields[key]
            text = " ".join((field.description or "").split())
            setattr(cls, name, Param(Params._dummy(), name, text, partial(_plain, name)))
            cls._defaults[name] = field.get_default(call_default_factory=True)
            for verb, method in _accessors(kind, key).items():
                setattr(cls, f"{verb}{name[0].upper()}{name[1:]}", method)
        return cls

    return declare


def _accessors(kind: type[Settings], key: str) -> dict[str, Callable[..., Any]]:
    def get(self: SettingsParams) -> Any:
        return _plain(key, getattr(self._section(kind), key))

    def set_(self: SettingsParams, value: Any) -> SettingsParams:
        return self._set(**{to_camel(key): value})

    get.__doc__ = set_.__doc__ = kind.model_fields[key].description
    return {"get": get, "set": set_}


def _plain(name: str, value: Any) -> Any:
    """As JSON can save it. MLlib also takes any long as a seed, and a strategy in any case."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Settings):
        value = value.model_dump()
    if name == "seed" and isinstance(value, int):
        return value % 2**31
    if name == "coldStartStrategy" and isinstance(value, str):
        return value.lower()
    return list(value) if isinstance(value, tuple) else value
