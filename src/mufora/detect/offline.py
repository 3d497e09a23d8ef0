"""Imports of libraries that would otherwise report usage or install packages."""

import os
import sys
from typing import Any

from mufora.cache import cache_folder
from mufora.errors import InputError

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")


def openvino() -> Any:
    # Without this package OpenVINO uses its own silent stub.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino


def transformers() -> Any:
    import transformers

    transformers.utils.logging.disable_progress_bar()
    return transformers


def ultralytics() -> Any:
    import cv2
    import PIL.Image
    import torch  # noqa: F401  Before Ultralytics limits OpenMP to one thread.

    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    os.environ["YOLO_CONFIG_DIR"] = str(cache_folder("ultralytics"))
    os.environ.setdefault("ULTRALYTICS_SAFE_LOAD", "true")  # Else a .pt file can run code.
    threads, open_image = cv2.getNumThreads(), PIL.Image.open
    try:
        import ultralytics
    except ModuleNotFoundError as error:
        raise InputError("YOLO models need Ultralytics; install mufora's `yolo` extra") from error
    cv2.setNumThreads(threads)
    PIL.Image.open = open_image
    return ultralytics
