"""Fine-tunes a detector with its library's own trainer."""

import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from mufora.detect import offline
from mufora.detect.detector import pick_device
from mufora.detect.networks import load_network
from mufora.detect.weights import find_weights
from mufora.errors import InputError
from mufora.files import atomic
from mufora.frames.classes import ClassNames
from mufora.learn.folder import training_folder
from mufora.learn.job import Job, Schedule
from mufora.learn.training_set import Mix, write_training_set
from mufora.options import Options
from mufora.progress import say
from mufora.sources.opening import open_source


def finetune(options: Options, mix: Mix, schedule: Schedule) -> Path:
    """Return the folder, which `--model` takes."""
    if len(options.detector.models) != 1:
        raise InputError("--model: give the one model to start from")
    source, device, weights = (
        open_source(options.source),
        pick_device(options.detector.device),
        find_weights(options.detector.models[0]),
    )
    if weights.family not in ("yolo", "detr", "rcnn"):
        raise InputError(
            f"{weights.path}: only Ultralytics' .pt files, the published kind of DETR and "
            "Faster R-CNN can be trained here; give one of those"
        )
    names = ClassNames(options.source.truth.class_names)
    classes = [names.rename(name) for name in load_network(weights)[1].classes]
    with training_folder("finetune", options, asdict(mix) | asdict(schedule)) as (folder, info):
        records = write_training_set(source, options, mix, classes, folder / "data")
        job = Job(
            weights, folder.absolute(), records, classes, schedule, device, options.weather.seed
        )
        if weights.family == "yolo":
            info["losses"] = _train_yolo(job)
        else:
            from mufora.learn.trainer import train

            info["losses"] = train(job)
        info["images"] = {
            split: sum(r["split"] == split for r in records) for split in ("train", "val")
        }
        info["device"] = device
    shutil.rmtree(folder / "checkpoints")
    return folder


def _keep_statistics(trainer: Any) -> None:
    """Batch norms stay as they are, as in the other families: small batches would spoil them."""
    for module in trainer.model.modules():
        if hasattr(module, "running_mean"):
            module.eval()


def _train_yolo(job: Job) -> list[dict[str, float]]:
    import pandas as pd

    ultralytics, schedule, place = offline.ultralytics(), job.schedule, job.folder / "checkpoints"
    integrations = (
        "sync",
        "clearml",
        "comet",
        "dvc",
        "hub",
        "mlflow",
        "neptune",
        "raytune",
        "tensorboard",
        "wandb",
    )
    ultralytics.settings.update(
        {name: False for name in integrations if name in ultralytics.settings}
    )
    # It would download a font for plots that we do not draw.
    for font in ("Arial.ttf", "Arial.Unicode.ttf"):
        (Path(ultralytics.utils.USER_CONFIG_DIR) / font).touch()
    data, last = job.folder / "data/data.yaml", place / "weights/last.pt"
    data.write_text(
        yaml.safe_dump(
            {
                "path": str(data.parent),
                "train": "images/train",
                "val": "images/val",
                "names": job.classes,
            }
        )
    )
    model = ultralytics.YOLO(last if last.exists() else job.weights.path)
    model.add_callback(
        "on_train_epoch_end", lambda trainer: say(f"epoch {trainer.epoch + 1} of {schedule.epochs}")
    )
    model.add_callback("on_train_batch_start", _keep_statistics)
    if not last.exists():
        model.train(
            data=data,
            epochs=schedule.epochs,
            batch=schedule.batch,
            nbs=schedule.batch,
            imgsz=schedule.size or model.overrides.get("imgsz", 640),
            optimizer="AdamW",
            lr0=job.learning_rate,
            lrf=0.1,
            warmup_epochs=0,
            mosaic=0.0,  # Fog's depth cue does not survive a collage.
            device=job.device,
            seed=job.seed,
            amp=False,  # Its check for that downloads another model.
            plots=False,
            project=job.folder,
            name=place.name,
            exist_ok=True,
        )
    elif model.ckpt.get("epoch", -1) not in (-1, schedule.epochs - 1):
        model.train(resume=True)
    with atomic(job.folder / "model.pt") as partial:
        shutil.copyfile(last, partial)
    history = pd.read_csv(place / "results.csv")
    sums = {
        split: history.filter(regex=f"{split}/.*loss").sum(axis=1) for split in ("train", "val")
    }
    return list(pd.DataFrame(sums).to_dict("records"))
