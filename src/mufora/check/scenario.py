"""A scenario file: what to play, which stack to start, and what it must achieve."""

import math
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from mufora import values
from mufora.errors import InputError
from mufora.files import read_yaml
from mufora.frames.classes import ClassNames, plain_name
from mufora.options import DetectorOptions, Options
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
    "sensor_model",
    "reference",
    "baseline",
    "layout",
)
_WORDS = ("hall", "none", "auto", "labels", "clear")
FORGET_S = 2.0
"""Trackers keep a lost object for about a second."""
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
    if share == 1:
        raise ValueError("no number of targets shows 100%; give a share below it, such as 99.9%")
    return share


def _lower(text: Any) -> Any:
    return text.lower() if isinstance(text, str) else text


Amount = Annotated[float, pydantic.BeforeValidator(values.number())]


class Requirement(Schema):
    name: str = ""
    label: Annotated[str, pydantic.AfterValidator(plain_name), pydantic.Field(alias="class")] = (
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
    confidence: Annotated[float, pydantic.BeforeValidator(_share)] | None = None
    max_false_positives_per_frame: Amount | None = None
    max_latency_p99_ms: Amount | None = None
    max_blind_gap_s: Amount | None = None
    min_result_rate_hz: Amount | None = None

    @pydantic.model_validator(mode="after")
    def _can_fail(self) -> "Requirement":
        if all(getattr(self, limit) is None for limit in _LIMITS):
            raise ValueError(f"asks for nothing; add one of {', '.join(_LIMITS)}")
        if self.confidence and not self.min_detection_rate:
            raise ValueError("confidence bounds the detection rate; add min_detection_rate")
        if self.confidence and self.confidence < 0.5:
            raise ValueError("confidence is that of the lower bound, such as 95%; not a score")
        return self

    def targets_needed(self, with_confidence: bool = False) -> int:
        """Return how many show it at an edge: with fewer, not even one miss would be expected."""
        if (rate := self.min_detection_rate) is None:
            return int(self.max_blind_gap_s is not None)
        count = 1 / (1 - rate)
        if with_confidence and self.confidence:
            count = max(count, math.log(1 - self.confidence) / math.log(rate))
        return math.ceil(count - 1e-6)


class _Own(Schema):
    name: str = ""
    results: Annotated[tuple[str, ...], pydantic.BeforeValidator(values.several(values.topic))] = ()
    control: bool = True
    warm_up_s: Amount = 0.0
    forget_within_s: Annotated[float, pydantic.BeforeValidator(values.number(0, 60))] = FORGET_S
    requirements: Annotated[list[Requirement], pydantic.Field(min_length=1)]


@dataclass(frozen=True)
class Scenario:
    name: str
    options: Options
    warm_up_s: float
    requirements: list[Requirement]
    forget_within_s: float = FORGET_S
    control: bool = True
    names_reference: bool = False
    """Without being asked to, `check` takes no model's word for what is there."""

    @property
    def class_names(self) -> ClassNames:
        return ClassNames(self.options.source.truth.class_names)

    def named(self) -> list[tuple[str, Requirement, str]]:
        """Return each requirement after its name, and with its class as the run folder has it."""
        return [
            (own.name or f"requirement {number}", own, self.class_names.rename(own.label))
            for number, own in enumerate(self.requirements, 1)
        ]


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
        moved = [_from_folder(here, entry, is_output=key in _OUTPUTS) for entry in entries]
        given[key] = moved if isinstance(given[key], list) else moved[0]
    is_replaced = DetectorOptions.pick(overrides).models and "model" in overrides
    if is_replaced:  # That model is on trial, in the place of the stack.
        given = {key: value for key, value in given.items() if key not in ("stack", "wait_for")}
    if given.get("stack") and not own.results:
        raise InputError(f"{path}: results: missing; name the topic on which the stack answers")
    if own.results and not is_replaced:
        others = given.get("wait_for", [])
        given |= {
            "model": "none",
            "wait_for": [*own.results, *(others if isinstance(others, list) else [others])],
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
    if options.stack.realtime and options.player.rate not in ("auto", 1):
        raise InputError(f"{path}: real time at another rate is not real time; drop `rate`")
    if not options.stack.realtime and any(
        r.max_latency_p99_ms is not None for r in own.requirements
    ):
        raise InputError(f"{path}: latency means nothing in lockstep; add `realtime: true`")
    return Scenario(
        own.name or path.stem,
        options,
        own.warm_up_s,
        own.requirements,
        own.forget_within_s,
        own.control,
        "reference" in given | overrides,
    )


def _from_folder(here: Path, entry: Any, is_output: bool) -> Any:
    if not entry or not isinstance(entry, str) or entry in _WORDS:
        return entry
    if is_output or (here / entry).exists():
        return str(here / entry)
    module, colon, function = entry.rpartition(":")
    file = here / f"{module.removesuffix('.py')}.py"
    return f"{file}:{function}" if colon and file.is_file() else entry
