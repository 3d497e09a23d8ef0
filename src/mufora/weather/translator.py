"""A one-step diffusion model that turns clear images foggy and back, after CycleGAN-Turbo."""

import copy
from pathlib import Path
from typing import Any

import torch
from torch.nn import functional

from mufora.detect import offline
from mufora.errors import InputError

try:
    import diffusers
    import peft
except ModuleNotFoundError as error:
    raise InputError(
        "learned fog needs diffusers and peft; install mufora's `learn` extra"
    ) from error

SCRATCH = "scratch"
TO_CLEAR, TO_FOG = 0, 1
_CAPTIONS = ("driving in clear weather", "driving in dense fog")
_ADAPTED = [
    "conv1",
    "conv2",
    "conv_in",
    "conv_out",
    "conv_shortcut",
    "to_q",
    "to_k",
    "to_v",
    "to_out.0",
]
_LAST_STEP = 999


class Translator(torch.nn.Module):
    """Images are batch x RGB x rows x columns, from -1 to 1, with sides that 64 divides."""

    def __init__(self, base: str) -> None:
        super().__init__()
        diffusers.utils.logging.set_verbosity_error()
        self.from_scratch = base == SCRATCH
        vae, self.unet, self._scheduler, captions = (
            _small() if self.from_scratch else _pretrained(base)
        )
        self._scheduler.set_timesteps(timesteps=[_LAST_STEP])
        self.captions = torch.nn.Parameter(captions)
        for part, rank in ((vae, 4), (self.unet, 8 if self.from_scratch else 128)):
            peft.inject_adapter_in_model(
                peft.LoraConfig(r=rank, lora_alpha=rank, target_modules=_ADAPTED), part
            )
            if self.from_scratch:  # There is nothing to preserve.
                part.requires_grad_(True)
        if self.from_scratch:
            self.veil = torch.nn.Parameter(torch.full((3, 1, 1), 0.5))
            self.usual_depth = torch.nn.Parameter(torch.zeros(len(_CAPTIONS), 1, 6, 8))
        self.vaes: Any = torch.nn.ModuleList([vae, copy.deepcopy(vae)])
        # They carry the detail that the latent image loses.
        widths = vae.config.block_out_channels
        sizes = list(zip([widths[0], *widths[:-1]], [*widths[1:], widths[-1]], strict=True))
        self.skips: Any = torch.nn.ModuleList(
            torch.nn.ModuleList(torch.nn.Conv2d(*size, 1, bias=False) for size in sizes)
            for _ in _CAPTIONS
        )
        for weight in self.skips.parameters():
            torch.nn.init.zeros_(weight)

    def forward(self, images: torch.Tensor, direction: int) -> torch.Tensor:
        vae, kept = self.vaes[direction], list[torch.Tensor]()
        hooks = [
            block.register_forward_pre_hook(lambda _, inputs: kept.append(inputs[0]))
            for block in vae.encoder.down_blocks
        ]
        for block, skip in zip(vae.decoder.up_blocks, self.skips[direction][::-1], strict=True):
            hooks.append(
                block.register_forward_pre_hook(
                    lambda _, inputs, skip=skip: (inputs[0] + skip(kept.pop()), *inputs[1:])
                )
            )
        try:
            latent = vae.encode(images).latent_dist.mode() * vae.config.scaling_factor
            caption = self.captions[direction].expand(len(images), -1, -1)
            predicted = self.unet(latent, _LAST_STEP, caption).sample
            latent = self._scheduler.step(predicted, _LAST_STEP, latent).pred_original_sample
            decoded: torch.Tensor = vae.decode(latent / vae.config.scaling_factor).sample
        finally:
            for hook in hooks:
                hook.remove()
        if not self.from_scratch:
            return decoded
        # An untrained decoder cannot draw a scene, so it draws the depth of a veil over the input.
        depth = (
            decoded.mean(1, keepdim=True)
            + functional.interpolate(
                self.usual_depth[direction : direction + 1], images.shape[2:], mode="bicubic"
            )
            * 10
        )
        return self.veil + (images - self.veil) * torch.exp(-depth.clamp(-2.5, 5))

    def learned(self) -> dict[str, torch.Tensor]:
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}


def _small() -> tuple[Any, Any, Any, torch.Tensor]:
    vae = diffusers.AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 3,
        up_block_types=["UpDecoderBlock2D"] * 3,
        block_out_channels=(16, 32, 32),
        norm_num_groups=4,
        mid_block_add_attention=False,
        scaling_factor=1.0,
    )
    for weight in vae.decoder.conv_out.parameters():
        torch.nn.init.zeros_(weight)
    unet = diffusers.UNet2DConditionModel(
        down_block_types=("DownBlock2D", "DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D", "UpBlock2D"),
        block_out_channels=(32, 48, 64),
        layers_per_block=1,
        cross_attention_dim=32,
        norm_num_groups=8,
    )
    scheduler = diffusers.DDPMScheduler(prediction_type="sample", clip_sample=False)
    return vae, unet, scheduler, torch.randn(len(_CAPTIONS), 4, 32)


def _pretrained(base: str) -> tuple[Any, Any, Any, torch.Tensor]:
    library, safe = offline.transformers(), {"use_safetensors": True}
    try:
        scheduler = diffusers.DDPMScheduler.from_pretrained(
            base, subfolder="scheduler", clip_sample=False
        )
        vae = diffusers.AutoencoderKL.from_pretrained(base, subfolder="vae", **safe)
        unet = diffusers.UNet2DConditionModel.from_pretrained(base, subfolder="unet", **safe)
        tokenizer = library.AutoTokenizer.from_pretrained(base, subfolder="tokenizer")
        encoder = library.CLIPTextModel.from_pretrained(base, subfolder="text_encoder", **safe)
    except (OSError, ValueError) as error:
        cause = (
            "is no Stable Diffusion folder" if Path(base).exists() else "could not be downloaded"
        )
        raise InputError(
            f"--base {base}: {cause}; give such a folder, or `{SCRATCH}` for a small model"
        ) from error
    with torch.no_grad():
        captions = encoder(
            tokenizer(list(_CAPTIONS), padding="max_length", return_tensors="pt").input_ids
        )[0]
    return vae, unet, scheduler, captions
