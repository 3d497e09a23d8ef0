"""A scenario file: what to play, which stack to start, and what it must achieve."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from mufora import values
from mufora.errors import InputError
from mufora.files import read_yaml
from mufora.frames.classes import ClassNames, common_name
from mufora.options import Options
from mufora.schema import Schema

_PATHS = (
    "source",
    "calib",
    "fog_logs",
    "weather_log",
    "targets",
    "labels",
    "profile",
    "model",
    "fog",
    "depth_model",
)
_OUTPUTS = ("out", "record", "video")
_LIMITS = (
    "min_detection_rate",
    "max_false_positives_per_frame",
    "max_latency_p99_ms",
    "max_blind_gap_s",
    "min_result_rate_hz",
)


def _share(text: Any) -> float:
    if not (share := values.share(text)):
        raise ValueError("give a share above 0, such as 0.95 or 95%")
    return share


def _lower(text: Any) -> Any:
    return text.lower() if isinstance(text, str) else text


Amount = Annotated[float, pydantic.BeforeValidator(values.number())]


class Requirement(Schema):
    name: str = ""
    label: Annotated[str, pydantic.AfterValidator(common_name), pydantic.Field(alias="class")] = (
        "person"
    )
    within_m: Amount | None = None
    min_visibility_m: Amount | None = None
    max_rain_mmh: Amount | None = None
    weather: Annotated[
        Literal["dry", "fog", "rain", "snow"] | None, pydantic.BeforeValidator(_lower)
    ] = None
    lighting: Annotated[
        Literal["light", "dim", "dark"] | None, pydantic.BeforeValidator(_lower)
    ] = None
    min_detection_rate: Annotated[float, pydantic.BeforeValidator(_share)] | None = None
    max_false_positives_per_frame: Amount | None = None
    max_latency_p99_ms: Amount | None = None
    max_blind_gap_s: Amount | None = None
    min_result_rate_hz: Amount | None = None

    @pydantic.model_validator(mode="after")
    def _can_fail(self) -> "Requirement":
        if all(getattr(self, limit) is None for limit in _LIMITS):
            raise ValueError(f"asks for nothing; add one of {', '.join(_LIMITS)}")
        return self


class _Own(Schema):
    name: str = ""
    results: Annotated[str, pydantic.BeforeValidator(values.topic)] = ""
    warm_up_s: Amount = 0.0
    requirements: Annotated[list[Requirement], pydantic.Field(min_length=1)]


@dataclass(frozen=True)
class Scenario:
    name: str
    options: Options
    warm_up_s: float
    requirements: list[Requirement]

    def by_class(self) -> list[tuple[Requirement, str]]:
        """Return each requirement with its class as the run folder names it."""
        names = ClassNames(self.options.source.truth.class_names)
        return [(requirement, names.rename(requirement.label)) for requirement in self.requirements]


def read_scenario(path: Path, **overrides: Any) -> Scenario:
    """It may hold any option of `mufora replay`. Its paths start from its folder."""
    content = {
        key.lower().replace("-", "_").replace(" ", "_"): v for key, v in read_yaml(path).items()
    }
    names, here = set(Options.names()), path.absolute().parent
    given = {key: content.pop(key) for key in names & content.keys()}
    own = _Own.read(content, path)
    for key in given.keys() & {*_PATHS, *_OUTPUTS}:
        entries = given[key] if isinstance(given[key], list) else [given[key]]
        moved = [
            str(here / e)
            if e and isinstance(e, str) and (key in _OUTPUTS or (here / e).exists()) and e != "hall"
            else e
            for e in entries
        ]
        given[key] = moved if isinstance(given[key], list) else moved[0]
    if given.get("stack") and not own.results:
        raise InputError(f"{path}: results: missing; name the topic on which the stack answers")
    if own.results:
        others = given.get("wait_for", [])
        given |= {
            "model": "none",
            "wait_for": [own.results, *(others if isinstance(others, list) else [others])],
        }
    if given.get("stack"):
        given["stack"] = f"cd {shlex.quote(str(here))} || exit\n{given['stack']}"
    given["classes"] = [requirement.label for requirement in own.requirements]
    try:
        options = Options.load(**given | overrides)
    except InputError as error:
        raise InputError(f"{path}: {str(error).removeprefix('--')}") from error
    if options.player.loop or not (options.detector.models or options.stack.wait_for):
        raise InputError(
            f"{path}: has no end or nothing to judge; drop loop, and give results or a model"
        )
    if not options.stack.realtime and any(
        r.max_latency_p99_ms is not None for r in own.requirements
    ):
        raise InputError(f"{path}: latency means nothing in lockstep; add `realtime: true`")
    return Scenario(own.name or path.stem, options, own.warm_up_s, own.requirements)
