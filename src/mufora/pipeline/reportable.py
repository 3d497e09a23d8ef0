"""A model that lacks a class cannot miss it, so a run that would report it is refused."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mufora.errors import InputError
from mufora.frames.classes import ClassNames, emitted
from mufora.frames.detections import ANY_CLASS
from mufora.options import Options
from mufora.sources.sequence import Source

_SAMPLED_FRAMES = 100
_SHOWN = 6


@dataclass(frozen=True)
class Wanted:
    classes: list[str]
    """Those that were asked for."""
    most_labelled: str = ""
    """The labels' most common class, unless they have one of `classes`."""


def wanted_classes(source: Source, options: Options) -> Wanted:
    names = ClassNames(options.source.truth.class_names)
    asked, counts = names.renamed(options.scoring.classes), Counter[str]()
    if not options.detector.models:
        return Wanted(asked)
    frames = [(s, index) for s in source.sequences if s.labels for index in s.indices]
    for sequence, index in frames if asked else frames[:: len(frames) // _SAMPLED_FRAMES + 1]:
        for labels in sequence.labels_at(index)[0].values():
            counts.update(map(names.rename, labels.label[labels.score > 0]))
        if counts.keys() & {ANY_CLASS, *asked}:
            return Wanted(asked)
    return Wanted(asked, max(counts, key=counts.__getitem__, default=""))


def require_emitted(models: Mapping[str, Any], wanted: Wanted, options: Options) -> None:
    """`models` is as in run.json."""
    names = ClassNames(options.source.truth.class_names)
    for model, facts in models.items():
        if (classes := emitted(facts, names)) is None:
            continue
        own = facts["classes"]
        is_nameless = not own or own[-1].isdecimal()
        if is_nameless and names.listed and own and names.listed != len(own):
            raise InputError(
                f"--class-names: lists {names.listed} classes, but {model} has {len(own)}, counted "
                "from 0; give ID=NAME pairs"
            )
        if own[:1] == ["background"] and names.rename("0") not in ("0", "background"):
            raise InputError(f"--class-names: class 0 of {model} is its background; count from 1")
        if lacking := [
            n for n in (*wanted.classes, wanted.most_labelled) if n and n not in classes
        ]:
            raise _refusal(model, lacking[0], classes, wanted, is_nameless)


def _refusal(
    model: str, name: str, classes: list[str], wanted: Wanted, is_nameless: bool
) -> InputError:
    shown = ", ".join(classes[:_SHOWN]) or "numbers"
    if len(classes) > _SHOWN:
        shown += f" and {len(classes) - _SHOWN} more"
    remedy = f"rename with --class-names '{name}=NAME', or choose other --classes"
    if is_nameless:
        remedy = "name its ids with --class-names coco80, coco91 or ID=NAME pairs"
    origin = ", the labels' most common one" if name == wanted.most_labelled else ""
    return InputError(f'{model}: has no class "{name}"{origin}; it has {shown}; {remedy}')
