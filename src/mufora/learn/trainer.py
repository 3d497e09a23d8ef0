"""DETR and Faster R-CNN under transformers' Trainer, as torchvision ships none."""

import os
from collections.abc import Callable
from typing import Any

import torch

from mufora.detect import offline
from mufora.detect.networks import rcnn
from mufora.files import atomic
from mufora.frames.images import read_image
from mufora.learn.job import Job
from mufora.progress import say

Records = list[dict[str, Any]]
Family = tuple[torch.nn.Module, Callable[[Records], Any], Callable[[], None]]
"""The model, what makes a batch for it, and what saves it."""


def _rgb(job: Job, record: dict[str, Any]) -> Any:
    return read_image(job.folder / "data" / record["file"])[..., ::-1].copy()


def _detr(job: Job) -> Family:
    library = offline.transformers()
    model = library.DetrForObjectDetection.from_pretrained(job.weights.path, use_safetensors=True)
    size = {
        "size": {
            "shortest_edge": job.schedule.size,
            "longest_edge": job.schedule.size * 1333 // 800,
        }
    }
    processor = library.DetrImageProcessor.from_pretrained(
        job.weights.path, **(size if job.schedule.size else {})
    )

    def collate(records: Records) -> Any:
        notes = [
            {
                "image_id": 0,
                "annotations": [
                    {
                        "bbox": [x1, y1, x2 - x1, y2 - y1],
                        "area": (x2 - x1) * (y2 - y1),
                        "category_id": i,
                    }
                    for (x1, y1, x2, y2), i in zip(record["xyxy"], record["classes"], strict=True)
                ],
            }
            for record in records
        ]
        batch = processor(
            images=[_rgb(job, record) for record in records], annotations=notes, return_tensors="pt"
        )
        return {**batch, "labels": [dict(labels) for labels in batch["labels"]]}

    def save() -> None:
        if not (job.folder / "model").exists():
            with atomic(job.folder / "model") as partial:
                model.save_pretrained(partial)
                processor.save_pretrained(partial)

    return model, collate, save


class _RcnnLoss(torch.nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: list[torch.Tensor], labels: list[Any]) -> dict[str, Any]:
        # Only in training mode does it give losses. Its norms are frozen, so that changes nothing.
        return {"loss": sum(self.model.train()(images, labels).values())}


def _rcnn(job: Job) -> Family:
    model = rcnn.restore(job.weights.path, job.schedule.size)

    def collate(records: Records) -> Any:
        images = [torch.from_numpy(_rgb(job, record)).permute(2, 0, 1) / 255 for record in records]
        labels = [
            {
                "boxes": torch.tensor(r["xyxy"]).reshape(-1, 4),
                "labels": torch.tensor(r["classes"], dtype=torch.long),
            }
            for r in records
        ]
        return {"images": images, "labels": labels}

    def save() -> None:
        with atomic(job.folder / "model.pth") as partial:
            torch.save({**model.cpu().state_dict(), "size": model.transform.min_size[0]}, partial)

    return _RcnnLoss(model), collate, save


def train(job: Job) -> list[dict[str, float]]:
    """Return each epoch's losses."""
    if job.device != "cpu":  # Trainer would spread the batch over every GPU.
        os.environ["ACCELERATE_TORCH_DEVICE"] = job.device
    library, place = offline.transformers(), job.folder / "checkpoints"
    model, collate, save = _detr(job) if job.weights.family == "detr" else _rcnn(job)

    class OnOneDevice(library.TrainingArguments):  # type: ignore[misc,name-defined]
        @property
        def n_gpu(self) -> int:
            return int(min(super().n_gpu, 1))

        def __reduce__(self) -> Any:
            """A checkpoint pickles its arguments, and cannot name a local class."""
            return dict, (self.to_dict(),)

    arguments = OnOneDevice(
        place,
        num_train_epochs=job.schedule.epochs,
        per_device_train_batch_size=job.schedule.batch,
        per_device_eval_batch_size=job.schedule.batch,
        learning_rate=job.learning_rate,
        weight_decay=1e-4,
        seed=job.seed,
        use_cpu=job.device == "cpu",
        dataloader_pin_memory=False,
        remove_unused_columns=False,
        prediction_loss_only=True,
        report_to="none",
        disable_tqdm=True,
        save_total_limit=2,
        **dict.fromkeys(("logging_strategy", "eval_strategy", "save_strategy"), "epoch"),
    )
    splits = {split: [r for r in job.records if r["split"] == split] for split in ("train", "val")}
    trainer = library.Trainer(model, arguments, collate, splits["train"], splits["val"])
    trainer.remove_callback(library.PrinterCallback)
    announcer = library.TrainerCallback()
    announcer.on_epoch_end = lambda _, state, *rest, **more: say(
        f"epoch {state.epoch:.0f} of {job.schedule.epochs}"
    )
    trainer.add_callback(announcer)
    # The state is written last, so a checkpoint that has it is whole.
    whole = [
        state.parent
        for state in place.glob("checkpoint-*/trainer_state.json")
        if state.stat().st_size
    ]
    newest = max(whole, key=lambda folder: int(folder.name.split("-")[1]), default=None)
    trainer.train(resume_from_checkpoint=newest and str(newest))
    save()
    history = trainer.state.log_history
    losses = ([entry[key] for entry in history if key in entry] for key in ("loss", "eval_loss"))
    return [{"train": a, "val": b} for a, b in zip(*losses, strict=False)]
