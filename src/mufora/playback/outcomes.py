"""What an answered frame means for each sensor that is scored."""

from dataclasses import replace

import numpy as np

from mufora.errors import InputError
from mufora.evaluate.rows import DROPPED, OK, UNANSWERED, UNREADABLE, Outcome
from mufora.frames import Detections
from mufora.frames.classes import ClassNames
from mufora.frames.rig import VEHICLE
from mufora.frames.solids import all_round, in_view
from mufora.messages.answers import AnsweredFrame
from mufora.messages.detections import with_ranges
from mufora.playback.results import Placing, Result, read_result


class NoTransformError(InputError):
    """The transform may still be on its way."""


def outcomes_of(
    answered: AnsweredFrame, model: str, names: ClassNames, placing: Placing, realtime: bool
) -> list[Outcome]:
    info, outcomes = answered.info, list[Outcome]()
    sensors = info.sensors(answered.in_3d)
    if sensors == [VEHICLE] and info.shares_scan:
        return []
    for sensor in sensors:
        outcome = Outcome(info.frame, sensor, model, UNREADABLE, in_3d=answered.in_3d)
        if answer := answered.answers.get(sensor):
            outcome = replace(outcome, status=OK, latency_ms=answer.latency_ms)
        elif sensor in answered.answers:
            outcome = replace(outcome, status=DROPPED if realtime else UNANSWERED)
        if answer and answer.topic:
            is_first = not answered.in_3d or not any(o.inferences for o in outcomes)
            inferences = int(is_first and not answer.age_ms)
            outcome = replace(outcome, result_age_ms=answer.age_ms, inferences=inferences)
        if answer and answered.result_type:
            result = read_result(answer.topic, answer.raw, answered.result_type, names)
            found = _found(result, answered, sensor, placing)
            outcome = replace(outcome, found=found, faults=result.faults)
        timed_out = answered.timed_out if sensor in answered.answers else ()
        outcomes.append(replace(outcome, timed_out=timed_out))
    return outcomes


def _found(result: Result, answered: AnsweredFrame, sensor: str, placing: Placing) -> Detections:
    info = answered.info
    if not answered.in_3d:
        ranges = answered.ranges.get(sensor)
        return with_ranges(result.boxes, ranges) if ranges else result.boxes
    solids = placing.solids(result, info.vehicle_ns if sensor == VEHICLE else info.stamp_ns)
    if solids is None:
        raise NoTransformError(
            f"{result.topic}: no transform leads from its frame {result.frame_id!r} to "
            "base_link at its stamp; publish results in base_link, a sensor's frame or map"
        )
    if sensor == VEHICLE:
        return all_round(solids)
    view = info.frame.views[sensor]
    if view.lens is None or view.base_from_camera is None:
        raise InputError(
            f"{result.topic}: is in 3D, and the labels are in camera {sensor}, which is not "
            "calibrated; give labels in 3D"
        )
    camera_from_base = np.linalg.inv(view.base_from_camera)
    return in_view((solid.moved(camera_from_base) for solid in solids), view.lens)
