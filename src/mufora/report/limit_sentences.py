"""A search in words."""

from typing import Any

import numpy as np

from mufora.evaluate.curve import NEAR, needed
from mufora.evaluate.levels import Scale
from mufora.evaluate.limits import (
    ALWAYS_FOUND,
    BEYOND_SIGHT,
    LOST_AT_ONCE,
    NOT_SEEN_CLEAR,
    beyond_sight,
)
from mufora.report.analysis import Analysis
from mufora.report.answer import HALF, Answer, Group, objects_in
from mufora.report.condition_names import LIGHTS
from mufora.report.sentences import (
    cause_of_no_hits,
    counted,
    last_lines,
    left_out,
    plural,
    reference_note,
    sensor_words,
)

_IN_TERMINAL = 8


def number(level: float) -> str:
    return f"{float(f'{level:.2g}'):,g}"


def amount(scale: Scale, level: float) -> str:
    what = "visibility" if scale.weather == "fog" else f"of {scale.weather}"
    return f"{number(level)} {scale.unit} {what}"


def subject(answer: Answer, group: Group) -> str:
    """Name the class, and what sets this group apart from the others."""
    limits, parts = answer.limits, []
    if limits.sensor.nunique() > 1:
        parts.append(sensor_words(answer.run, group.sensor))
    if limits.lighting.nunique() > 1 or group.lighting in ("dim", "dark"):
        parts.append(LIGHTS[group.lighting])
    return plural(group.label) + (f" ({', '.join(parts)})" if parts else "")


def sentence(answer: Answer, group: Group) -> str:
    text = _sentence(answer, group)
    return f"Not to be trusted: {'; '.join(answer.doubts)}. {text}" if answer.doubts else text


def _missed(group: Group, distance_m: float) -> str:
    """The curve is of those that are found, so it must not read as if it were of all."""
    near = group.in_clear[~(np.log(group.in_clear.range_m / distance_m).abs() > NEAR)]
    if near.matched.all():
        return ""
    there = " there" if distance_m > 0 else ""
    return f" Missed even in clear air{there}: {(~near.matched).sum()} of {len(near)} sightings."


def _sentence(answer: Answer, group: Group) -> str:
    name, scale = subject(answer, group), answer.scale
    if group.searched.empty and group.in_clear.matched.any():
        return f"{name}: not found in the frames that were searched.{_missed(group, np.nan)}"
    if group.searched.empty:
        return f"{name}: not found even in clear air ({counted(objects_in(group.rows), 'object')})."
    halves = answer.curve(group, HALF).dropna(subset="limit")
    if halves.empty:
        return f"{name}: {_too_few(answer, group)}{_missed(group, np.nan)}"
    half = _typical(halves, group)
    at = f" at {half.distance_m:g} m" if half.distance_m > 0 else " at unknown distances"
    few = f"; about {half.more_objects} more would bound that" if half.more_objects else ""
    count = f"{half.objects} {plural(group.label) if half.objects > 1 else group.label}"
    if _is_beyond_mildest(scale, half.limit):
        said = f"half are lost already in {amount(scale, scale.mildest)}"
    elif not 0 < half.limit < np.inf:
        said = f"half are still found in {amount(scale, scale.harshest)}"
    else:
        side = "below" if scale.weather == "fog" else "above"
        said = f"half are lost {side} {amount(scale, half.limit)}"
    span = _span(scale, half)
    text = f"{name}{at}: {said} ({span + '; ' if span else ''}{count}{few})."
    kept = answer.curve(group, answer.keep)
    kept = kept[kept.distance_m.fillna(0) == np.nan_to_num(half.distance_m)]
    if answer.keep != HALF and len(kept):
        text += " " + _kept(answer, group, kept.iloc[0])
    return text + _missed(group, half.distance_m)


def _too_few(answer: Answer, group: Group) -> str:
    scale, count = answer.scale, objects_in(group.on_curve)
    first = group.on_curve.loc[group.on_curve.found.idxmin()]
    at = f", at {first.range_m:.0f} m," if first.range_m > 0 else ""
    fate = {
        LOST_AT_ONCE: f"lost already in {amount(scale, scale.mildest)}",
        ALWAYS_FOUND: f"still found in {amount(scale, scale.harshest)}",
    }.get(first.bound) or f"last found in {amount(scale, first.limit)}"
    which = "the only one" if count == 1 else f"the weakest of {count}"
    more = max(needed(HALF) - count, 1)
    return f"{which}{at} is {fate}. A curve takes at least {more} more."


def _typical(halves: Any, group: Group) -> Any:
    """Return the point that is nearest to the middle object's distance, if possible a sure one."""
    middle_m = group.on_curve.range_m.quantile(0.5, "lower")
    off = np.log(halves.distance_m / middle_m).abs().fillna(0)
    return halves.loc[(off + 100 * (halves.more_objects > 0)).idxmin()]


def _is_beyond_mildest(scale: Scale, level: float) -> bool:
    return level == scale.level_at(-1)


def _kept(answer: Answer, group: Group, point: Any) -> str:
    scale, share = answer.scale, f"{100 * answer.keep:g}%"
    more = f"about {point.more_objects} more {plural(group.label)}"
    if np.isnan(point.limit):
        return f"To tell what keeps {share} takes {more}."
    if _is_beyond_mildest(scale, point.limit):
        said = f"Not even {amount(scale, scale.mildest)} keeps {share}"
    elif not 0 < point.limit < np.inf:
        said = f"{share} are still found in {amount(scale, scale.harshest)}"
    else:
        side = "down" if scale.weather == "fog" else "up"
        said = f"{share} are kept {side} to {amount(scale, point.limit)}"
    if point.more_objects:
        return f"{said}, on too few to be sure: that takes {more}."
    span = _span(scale, point)
    return f"{said} ({span})." if span else f"{said}."


def _span(scale: Scale, point: Any) -> str:
    if np.isnan(point.low + point.high) or point.low == point.high:
        return ""
    least, most = sorted((scale.mildest, scale.harshest))
    low = number(point.low) if point.low else f"under {number(least)}"
    return f"{low} to {number(point.high) if point.high < np.inf else f'over {number(most)}'}"


def band(answer: Answer, group: Group) -> str:
    """What the weather model's error makes of the sentence's figure."""
    halves = answer.curve(group, HALF).dropna(subset="limit")
    if halves.empty or not 0 < (half := _typical(halves, group)).limit < np.inf:
        return ""
    return (
        f"With other plausible sensors, that {number(half.limit)} {answer.scale.unit} would be "
        f"{number(half.model_low)} to {number(half.model_high)}."
    )


def counts(answer: Answer, group: Group) -> str:
    rows, scale, on_curve = group.rows, answer.scale, group.on_curve
    searched = f", of which {len(rows)} were searched" if len(rows) < len(group.in_clear) else ""
    every = counted(len(group.in_clear), "sighting")
    parts = [f"{counted(objects_in(rows), 'object')} in {every}{searched}"]
    if len(on_curve) and on_curve.range_m.notna().all():
        parts[0] += f", found from {on_curve.range_m.min():.0f} to {on_curve.range_m.max():.0f} m"
    sightings = {
        "missed in clear air, and so not on the curve": (rows.bound == NOT_SEEN_CLEAR).sum(),
        f"lost already in {amount(scale, scale.mildest)}": (rows.bound == LOST_AT_ONCE).sum(),
        f"still found in {amount(scale, scale.harshest)}": (rows.bound == ALWAYS_FOUND).sum(),
        "of unknown distance, and so not on the curve": len(group.searched) - len(on_curve),
    }
    parts += [f"{n} {'is' if n == 1 else 'are'} {what}" for what, n in sightings.items() if n]
    return "; ".join(parts) + "."


def caveats(answer: Answer) -> list[str]:
    run, limits, scale = answer.run, answer.limits, answer.scale
    notes = [reference_note(run) or "The objects are those of the labels."]
    hits = [hit for group in answer.groups for hit in group.in_clear.matched]
    if missed := hits.count(False):
        notes.append(
            f"{missed} of {len(hits)} sightings are missed even in clear air. The curves speak "
            "only for the others."
        )
    if len(limits) and (unranged := int(limits.range_m.isna().sum())):
        notes.append(f"{unranged} of {len(limits)} sightings have no distance.")
    if (limits.bound == NOT_SEEN_CLEAR).all():
        causes = (cause_of_no_hits(Analysis(run), label) for label in limits.label.unique())
        notes += [f"Nothing was found, as {cause}." for cause in causes if cause]
    if blind := beyond_sight(limits).sum():
        notes.append(
            f"Sightings that count as found at over {BEYOND_SIGHT} times the visibility: {blind}. "
            "Check their pictures: the depth there may be wrong, or the subject may not be looking."
        )
    alarms = answer.alarms
    notes.append(
        f"The weather brought {counted(alarms.new_alarms.sum(), 'new false alarm')} in "
        f"{counted(alarms.frames.sum(), 'frame')}."
    )
    if unfinished := run.info.get("unfinished"):
        notes.append(f"{counted(unfinished, 'sighting')} have no limit, as a frame was unreadable.")
    notes += [
        f"Results had {f} in {counted(n, 'frame')}." for f, n in run.info.get("faults", {}).items()
    ]
    notes.append(
        f"Only added {scale.weather} was tested, from {number(scale.mildest)} to "
        f"{amount(scale, scale.harshest)}, and only in scenes like these."
    )
    if run.info["settings"]["source"] == "hall":
        notes.append("Synthetic data: the scenes are rendered.")
    return notes + left_out(run)


def untested(answer: Answer) -> list[str]:
    return [f'The class "{name}" is not tested: no object has it.' for name in answer.absent]


def findings(answer: Answer) -> list[str]:
    return [sentence(answer, group) for group in answer.groups] + untested(answer) or [
        "Nothing was tested: there is no object to search for."
    ]


def closing_text(answer: Answer) -> str:
    lines, info = findings(answer), answer.run.info
    if len(lines) > _IN_TERMINAL:
        lines[_IN_TERMINAL:] = [f"The report has {len(lines) - _IN_TERMINAL} more."]
    cost = f"It took {counted(info['inferences'], 'inference')}."
    ending = [last_lines(answer.run)]
    return "\n\n".join("\n".join(part) for part in (lines, [*caveats(answer), cost], ending))
