"""The base of every group of settings, and the value types that they share."""

import re
from datetime import UTC, date, datetime
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar, cast, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
)

from recsys_spark.errors import SettingsError

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
BYTES = {"k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
TIME_UNITS = r"s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?"


class Options(BaseModel):
    """Immutable settings that refuse unknown keys."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
        protected_namespaces=(),
    )


Group = TypeVar("Group", bound=Options)


def seconds_in(duration: str) -> float:
    match = re.fullmatch(rf"(\d+(?:\.\d+)?) ?({TIME_UNITS})", duration.strip())
    if not match or not float(match[1]):
        raise ValueError("give a length of time with its unit, such as 90d, 12h, 10m or 30s")
    return float(match[1]) * SECONDS[match[2][0]]


def bytes_in(size: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt])(?:i?b)?", size.strip().lower())
    if not match or not float(match[1]):
        raise ValueError("give a size with its unit, such as 512m or 2g")
    return int(float(match[1]) * BYTES[match[2]])


def _checked_by(parse: Any) -> AfterValidator:
    return AfterValidator(lambda text: parse(text) and text)


def _in_utc(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _as_moment(value: Any) -> Any:
    # Left to pydantic, 20240131 would be taken for epoch seconds.
    if isinstance(value, date) or re.fullmatch(r"\d{8}", str(value)):
        return datetime.fromisoformat(str(value))
    return value


def _as_list(value: Any) -> Any:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


Duration = Annotated[str, _checked_by(seconds_in)]
Size = Annotated[str, _checked_by(bytes_in)]
Moment = Annotated[datetime, BeforeValidator(_as_moment), AfterValidator(_in_utc)]
Names = Annotated[list[str], BeforeValidator(_as_list)]
Share = Annotated[float, Field(ge=0, le=1)]
OpenShare = Annotated[float, Field(gt=0, lt=1)]
PositiveShare = Annotated[float, Field(gt=0, le=1)]


def nearest_hint(name: str, known: list[str]) -> str:
    last = name.lower().rsplit(".", 1)[-1]
    misplaced = [key for key in known if key.rsplit(".", 1)[-1] == last]
    close = get_close_matches(name.lower(), misplaced or known, n=1, cutoff=0 if misplaced else 0.5)
    return f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(known)}."


def checked(kind: type[Group], section: str, values: dict[str, Any]) -> Group:
    try:
        return kind(**values)
    except ValidationError as error:
        raise explained(error, section, keys_of(kind, section)) from None


def keys_of(kind: type[BaseModel], section: str) -> list[str]:
    keys = []
    for name, field in kind.model_fields.items():
        key, inner = f"{section}.{name}".lstrip("."), field.annotation
        nested = (
            isinstance(inner, type) and get_origin(inner) is None and issubclass(inner, Options)
        )
        keys += keys_of(cast(type[Options], inner), key) if nested else [key]
    return keys


def explained(
    error: ValidationError, section: str, known: list[str], owner: str = ""
) -> SettingsError:
    """Word pydantic's first complaint for someone who typed the settings."""
    fault = error.errors()[0]
    key = ".".join(str(part) for part in (section, *fault["loc"]) if part != "")
    if fault["type"] == "extra_forbidden":
        if isinstance(fault["input"], dict) and fault["input"]:
            key += f".{next(iter(fault['input']))}"
        whose = f" of {owner}" if owner else ""
        return SettingsError(f"{key} is not a setting{whose}. {nearest_hint(key, known)}")
    reason = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if fault["type"] == "model_type":
        reason = f"it is a section, with keys such as {next(k for k in known if k.startswith(key))}"
    if not fault["loc"] or isinstance(fault["input"], dict):
        return SettingsError(f"{key}: {reason}." if key else f"{reason}.")
    return SettingsError(f"{key} cannot be {fault['input']!r}: {reason}.")
