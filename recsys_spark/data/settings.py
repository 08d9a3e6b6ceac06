"""How to read the input, what its rows are worth, and what lists to make of them."""

import codecs
from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveInt, field_validator

from recsys_spark.options import Duration, Moment, Names, Options, Share


class InputSettings(Options):
    path: str | None = None
    # Column names. None finds the usual ones; "" says that there is no such column.
    user: str | None = None
    item: str | None = None
    time: str | None = None
    rating: str | None = None
    weight: str | None = None
    event: str | None = None
    columns: Names | None = None
    layout: Literal["long", "wide"] = "long"
    cells: Literal["rating", "weight"] | None = None
    zeros: Literal["nothing", "rating"] | None = None
    separator: str | None = None
    encoding: str = "utf-8"
    decimal: Literal[".", ","] | None = None
    time_format: str | None = None
    where: str | None = None
    min_rating: float | None = None
    as_of: Moment | None = None
    titles: str | None = None
    title: str | None = None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
            return codecs.lookup(name).name
        except LookupError:
            raise ValueError("name an encoding such as utf-8, windows-1252 or utf-16") from None

    @field_validator("separator")
    @classmethod
    def _spelled_separator(cls, separator: str | None) -> str | None:
        return {"\\t": "\t", "tab": "\t", "space": " ", "": None}.get(separator or "", separator)


class SignalSettings(Options):
    events: dict[str, float] = {}
    weighting: Literal["binary", "linear", "log", "tfidf", "bm25"] | None = None
    bm25_k1: NonNegativeFloat = 1.2
    bm25_b: Share = 0.75
    half_life: Duration | None = None
    window: Duration | None = None
    min_user_count: PositiveInt = 1
    min_item_count: PositiveInt = 1
    max_history: PositiveInt = 20_000

    @property
    def chosen_weighting(self) -> str:
        """Event weights would mean nothing if every liking were worth 1."""
        return self.weighting or ("linear" if self.events else "binary")

    @property
    def needs_time(self) -> bool:
        return bool(self.half_life or self.window)


class ListSettings(Options):
    """What a user's list looks like."""

    top_n: PositiveInt = 10
    similar_n: PositiveInt = 20
    fallback: Literal["popular", "none"] = "popular"
    allow_seen: bool = False
    reasons: int = Field(default=0, ge=0, le=20)
    layout: Literal["rows", "array"] = "rows"

    @field_validator("reasons", mode="before")
    @classmethod
    def _three_if_true(cls, reasons: object) -> object:
        return 3 if reasons is True else reasons
