"""``pyspark.ml`` params, made from the fields of the settings so that each is declared once."""

from __future__ import annotations

import difflib
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

import numpy as np
from pydantic import Field
from pydantic.alias_generators import to_camel
from pyspark.ml.param import Param, Params

from hashrec_spark.config import validated
from hashrec_spark.errors import ConfigError
from hashrec_spark.settings import Settings

S = TypeVar("S", bound=Settings)
C = TypeVar("C", bound=type["SettingsParams"])

_INSTEAD_OF_ALS = {
    "rank": "Use factors, and bits for the length of a code.",
    "maxIter": "Use relaxedIterations and iterations.",
    "regParam": "Use ridge, or leave it out.",
    "implicitPrefs": 'The default objective is like True; objective="paper" is like False.',
    "numUserBlocks": "Use blockSize, or leave it out.",
    "numItemBlocks": "Use blockSize, or leave it out.",
}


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
    """A column of times, by which the latest of repeated ratings is found."""


class SettingsParams(Params):
    """Takes its params as keywords. ``with_params`` declares them."""

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(**self._defaults)
        self.setParams(**params)

    _defaults: dict[str, Any] = {}  # noqa: RUF012  # each subclass is given its own

    def setParams(self, **params: Any) -> Self:
        for name in params:
            if not self.hasParam(name):
                close = difflib.get_close_matches(name, list(self._defaults), 1)
                hint = f"Did you mean {close[0]}?" if close else "Leave it out."
                raise TypeError(
                    f"{type(self).__name__} has no param {name}. {_INSTEAD_OF_ALS.get(name, hint)}"
                )
        return self._set(**params)

    def _section(self, kind: type[S], **fixed: Any) -> S:
        """Only what was set is passed on, since some defaults depend on the objective."""
        given = {param.name: value for param, value in self._paramMap.items() if value is not None}
        own = {key: given[to_camel(key)] for key in kind.model_fields if to_camel(key) in given}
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
            cls._defaults[name] = field.default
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
    if name == "seed" and isinstance(value, int):
        return value % 2**31
    if name == "coldStartStrategy" and isinstance(value, str):
        return value.lower()
    return list(value) if isinstance(value, tuple) else value
