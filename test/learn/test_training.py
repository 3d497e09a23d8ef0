from pathlib import Path

import numpy as np
import pytest
import torch
from support import eventually, hall_frame, info, left, source

from mufora.detect.detector import Detector
from mufora.detect.networks import load_network, rcnn
from mufora.detect.weights import find_weights
from mufora.errors import InputError
from mufora.learn import defog, fog_gan
from mufora.learn.finetune import finetune
from mufora.learn.job import Schedule
from mufora.learn.training_set import Mix, scenes, write_training_set
from mufora.options import Options
from mufora.pipeline.stages import Stages
from mufora.pipeline.variants import variants
from mufora.weather.translator import TO_FOG, Translator

TWO_SCENES = {"sequence": "dry_light_5m,dry_light_10m", "frames": 1}


def untrained_rcnn(path):
    torch.manual_seed(0)
    state = rcnn.build().state_dict()
    for name, weight in state.items():
        weight *= not name.endswith("bn3.weight")  # Else its activations explode.
    torch.save(state, path)
    return path


@pytest.mark.parametrize(
    ("family", "size", "epochs"), [("yolo", 160, 12), ("detr", 128, 4), ("rcnn", 96, 3)]
)
def test_each_family_learns_and_loads_on_the_tuned_engine(request, tmp_path, family, size, epochs):
    yolo = request.getfixturevalue("yolo") if family == "yolo" else None
    model = {"yolo": yolo, "detr": "detr"}.get(family) or untrained_rcnn(tmp_path / "start.pth")
    options = Options.load(model=model, fog=25, out=tmp_path / "out", **TWO_SCENES)
    folder = finetune(options, Mix(0.5, 1, replace=False), Schedule(epochs, 2, size, 0))
    losses = [epoch["train"] for epoch in info(folder)["losses"]]
    assert np.mean(losses[-len(losses) // 2 :]) < np.mean(losses[: len(losses) // 2])
    image, (network, spec) = (
        left(hall_frame("dry_light_5m")),
        load_network(find_weights(str(folder))),
    )
    plain = network(
        torch.from_numpy(spec.prepare(image)[None, ..., ::-1].copy()).permute(0, 3, 1, 2).float()
    )
    (found,) = Detector(str(folder), "cpu", min_score=0.001)([image])
    assert found.score.max() == pytest.approx(float(plain[0, 4].max()), abs=1e-3)


def test_a_killed_training_resumes(mufora, tiny):
    words = (
        "finetune",
        "--sequence=dry_light_5m,dry_light_10m",
        "--model",
        tiny,
        "--size=128",
        "--epochs=12",
        "--out=out",
    )
    first = mufora.start(*words)
    assert any("epoch 3 of" in line for line in first.stderr)
    first.kill()
    eventually(lambda: first.poll() is not None)
    assert not Path("out/model.pt").exists()
    said = mufora(*words)
    assert "epoch 1 of" not in said
    assert "epoch 12 of" in said
    assert "exists already" in mufora.refuses(*words)


@pytest.mark.parametrize(("replacing", "expected"), [(False, (12, 6)), (True, (6, 6))])
def test_weather_joins_or_replaces_and_no_scene_is_in_both_splits(tmp_path, replacing, expected):
    names = "dry_light_[124]0m,dry_dim_[124]0m"
    options = Options.load(sequence=names, frames=2, fog=40)
    records = write_training_set(
        source(sequence=names, frames=2),
        options,
        Mix(0.3, 0.5, replacing),
        ["person"],
        tmp_path / "set",
    )
    assert (
        tuple(sum(r["variant"] == variant for r in records) for variant in ("recorded", "fog=40"))
        == expected
    )
    train, val = (
        {r["sequence"].rpartition("_")[2] for r in records if r["split"] == split}
        for split in ("train", "val")
    )
    assert (len(train), len(val), train & val) == (2, 1, set())


def test_look_alike_images_are_one_scene(data):
    (drive,), (photos,) = (
        source(data / "kitti_raw/2011_09_26/2011_09_26_drive_0001_sync/image_02/data").sequences,
        source(data / "ohaze/clear").sequences,
    )
    assert len(set(scenes([(s, index) for s in (drive, photos) for index in s.indices]))) == 4


@pytest.mark.parametrize("start_m", [13, 120])
def test_defog_finds_beta_on_a_drive(tmp_path, start_m):
    options = Options.load(sequence="drive", frames=6, fog=40, out=tmp_path)
    _, found = defog.defog(options, defog.Fitting(250, start_m, "auto"))
    assert found["visibility_m"] == pytest.approx(40, rel=0.25)
    if start_m > 40:  # From too dense a start, the picture takes more than these few steps.
        assert found["psnr_db"] > found["dark_channel_psnr_db"]
    assert len(list(tmp_path.glob("de*/*.png"))) == 12


def test_one_viewpoint_needs_a_clear_recording_to_estimate_beta(tmp_path):
    options = {"sequence": "fog_10m", "frames": 2}
    _, found = defog.defog(
        Options.load(out=tmp_path / "a", **options), defog.Fitting(1, 30, "none")
    )
    assert (found["beta_from"], found["beta_per_m"]) == ("measured visibility", None)
    _, found = defog.defog(
        Options.load(out=tmp_path / "b", **options), defog.Fitting(450, 30, "auto")
    )
    assert found["beta_from"] == "clear recording"
    assert [view["visibility_m"] for view in found["views"]] == pytest.approx([100, 8], rel=0.35)
    with pytest.raises(InputError, match="has no fog"):
        defog.defog(Options.load(out=tmp_path / "c", frames=1), defog.Fitting(1, 30, "auto"))


def test_learned_fog_moves_toward_the_foggy_images(tmp_path):
    options = Options.load(sequence="dry_light_10m,fog_10m", frames=4, out=tmp_path)
    fog_gan.learn_fog(options, fog_gan.Training("hall", "scratch", 30, 128, 1))
    used, clear = Options.load(fog=tmp_path), hall_frame("dry_light_20m")
    (made,), real = (
        Stages.of(used).apply(clear, variants(used)),
        left(hall_frame("fog_20m", 14)).astype(float),
    )
    assert np.abs(left(made) - real).mean() < 0.95 * np.abs(left(clear) - real).mean()
    assert (made.conditions.weather, made.conditions.visibility_m, made.labels) == (
        "fog",
        None,
        clear.labels,
    )


def test_a_stable_diffusion_folder_trains_only_its_adapters(tmp_path):
    import diffusers
    import transformers

    from mufora.weather.translator import _small

    vae, unet, _, _ = _small()
    parts = {
        "vae": vae,
        "unet": unet,
        "scheduler": diffusers.EulerDiscreteScheduler(),
        "tokenizer": transformers.CLIPTokenizer(
            {"<|startoftext|>": 0, "<|endoftext|>": 1}, [], model_max_length=32
        ),
        "text_encoder": transformers.CLIPTextModel(
            transformers.CLIPTextConfig(
                vocab_size=4, hidden_size=32, intermediate_size=8, num_hidden_layers=1
            )
        ),
    }
    for name, part in parts.items():
        part.save_pretrained(tmp_path / name)
    model = Translator(str(tmp_path))
    assert model(torch.zeros(1, 3, 64, 128), TO_FOG).shape == (1, 3, 64, 128)
    assert all("lora" in name or name.startswith(("skips", "captions")) for name in model.learned())
