"""Trains the translator on unpaired images, with cycle, identity and adversarial losses."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn.functional import l1_loss

from mufora.detect.detector import pick_device
from mufora.errors import InputError
from mufora.files import atomic
from mufora.learn.folder import training_folder
from mufora.options import Options, SourceOptions
from mufora.progress import Progress
from mufora.sources.opening import open_source
from mufora.weather.learned import WEIGHTS, to_tensor
from mufora.weather.translator import SCRATCH, TO_CLEAR, TO_FOG, Translator

CYCLE, IDENTITY, ADVERSARIAL = 1.0, 0.3, 0.5
MAX_IMAGES = 4000
_SAVE_EVERY = 200


@dataclass(frozen=True)
class Training:
    foggy: str
    base: str
    steps: int
    size: int
    batch: int


def _images(source: SourceOptions, foggy: bool, size: int) -> torch.Tensor:
    """Where a source knows its weather, take only the frames that are of this kind."""
    items = [
        (sequence, index)
        for sequence in open_source(source).sequences
        for index in sequence.indices
        for known in [sequence.conditions_at(index)]
        if known.weather in (None, "fog" if foggy else "dry") and known.lighting in (None, "light")
    ]
    frames = (s.frame(i, only_images=True) for s, i in items[:: len(items) // MAX_IMAGES + 1])
    images = [
        to_tensor(view.image, size).half() for frame in frames for view in frame.views.values()
    ]
    if not images:
        raise InputError(
            f"{source.source}: has no {'foggy' if foggy else 'clear'} images; give CLEAR first, "
            "then FOGGY"
        )
    return torch.stack(images)


def _critic() -> nn.Module:
    """A PatchGAN. It sees each place too, so that it can tell where a contrast belongs."""
    layers: list[nn.Module] = []
    for before, after in ((5, 32), (32, 64), (64, 128)):
        layers += [
            nn.utils.parametrizations.spectral_norm(nn.Conv2d(before, after, 4, 2, 1)),
            nn.LeakyReLU(0.2),
        ]
    return nn.Sequential(*layers, nn.Conv2d(128, 1, 3, 1, 1))


def _judged(critic: nn.Module, images: torch.Tensor, real: bool) -> torch.Tensor:
    rows, columns = (torch.linspace(-1, 1, n, device=images.device) for n in images.shape[2:])
    places = [place.expand_as(images[:, :1]) for place in (rows[:, None], columns.abs())]
    verdict: torch.Tensor = critic(torch.cat([images, *places], 1))
    return (verdict - float(real)).square().mean()


def learn_fog(options: Options, training: Training) -> tuple[Path, dict[str, Any]]:
    device = pick_device(options.detector.device)
    torch.manual_seed(options.weather.seed)
    if Path(training.base).exists():
        training = replace(training, base=str(Path(training.base).absolute()))
    model = Translator(training.base).to(device)
    sets = {
        TO_CLEAR: _images(options.source, False, training.size),
        TO_FOG: _images(replace(options.source, source=training.foggy), True, training.size),
    }
    critics, rate = (
        nn.ModuleList([_critic(), _critic()]).to(device),
        4e-4 if training.base == SCRATCH else 5e-6,
    )
    optimizers = [
        torch.optim.Adam(p, lr, (0.5, 0.999))
        for p, lr in ((list(model.learned().values()), rate), (list(critics.parameters()), 2e-4))
    ]
    parts: list[Any] = [critics, *optimizers]
    with training_folder("learn-fog", options, vars(training)) as (folder, info):
        checkpoint, history = folder / "checkpoint.pt", list[dict[str, float]]()
        if checkpoint.exists():
            stored = torch.load(checkpoint, device, weights_only=True)
            model.load_state_dict(stored["model"], strict=False)
            for part, state in zip(parts, stored["parts"], strict=True):
                part.load_state_dict(state)
            history = stored["history"]
        with Progress(training.steps, len(history), "steps") as progress:
            for step in range(len(history), training.steps):
                rng = np.random.default_rng([options.weather.seed, step])
                batch = {
                    kind: images[rng.integers(len(images), size=training.batch)].to(device).float()
                    for kind, images in sets.items()
                }
                batch = {
                    kind: images.flip(3) if rng.random() < 0.5 else images
                    for kind, images in batch.items()
                }
                optimizers[0].param_groups[0]["lr"] = rate * min(1, 2 * (1 - step / training.steps))
                history.append(_step(model, critics, optimizers, batch))
                progress.step()
                if len(history) % _SAVE_EVERY == 0:
                    with atomic(checkpoint) as partial:
                        states = [part.state_dict() for part in parts]
                        torch.save(
                            {"model": model.learned(), "parts": states, "history": history}, partial
                        )
        with atomic(folder / WEIGHTS) as partial:
            save_file(
                {
                    name: weight.detach().cpu().contiguous()
                    for name, weight in model.learned().items()
                },
                partial,
            )
        info |= {
            "device": device,
            "images": {"clear": len(sets[TO_CLEAR]), "foggy": len(sets[TO_FOG])},
            "losses": history[:: len(history) // 200 + 1],
        }
    checkpoint.unlink(missing_ok=True)
    return folder, info


def _step(
    model: Translator, critics: nn.ModuleList, optimizers: list[Any], batch: dict[int, torch.Tensor]
) -> dict[str, float]:
    losses = dict.fromkeys(("cycle", "identity", "adversarial", "critic"), 0.0)
    made = {}
    optimizers[0].zero_grad()
    for goal, origin in ((TO_FOG, TO_CLEAR), (TO_CLEAR, TO_FOG)):
        # One pass serves both: an image that is already of the goal's kind must stay as it is.
        made[goal], same = model(torch.cat([batch[origin], batch[goal]]), goal).chunk(2)
        parts = {
            "cycle": CYCLE * l1_loss(model(made[goal], origin), batch[origin]),
            "identity": IDENTITY * l1_loss(same, batch[goal]),
            "adversarial": ADVERSARIAL * _judged(critics[goal], made[goal], real=True),
        }
        torch.stack(list(parts.values())).sum().backward()
        losses |= {name: losses[name] + value.item() for name, value in parts.items()}
    nn.utils.clip_grad_norm_(model.parameters(), 10)
    optimizers[0].step()
    optimizers[1].zero_grad()
    critic = torch.stack(
        [
            _judged(critics[k], made[k].detach(), False) + _judged(critics[k], batch[k], True)
            for k in batch
        ]
    ).mean()
    critic.backward()
    optimizers[1].step()
    return losses | {"critic": critic.item()}
