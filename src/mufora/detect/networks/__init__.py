"""Each model family as a torch module with one contract.

In: batch x RGB x rows x columns, 0 to 255. Out: batch x 6 x N of xyxy, score and class, float32.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import TYPE_CHECKING

from mufora.detect.spec import Spec
from mufora.detect.weights import Weights
from mufora.errors import InputError

if TYPE_CHECKING:
    import torch


def load_network(weights: Weights) -> tuple["torch.nn.Module", Spec]:
    family = import_module(f"{__name__}.{weights.family}")
    with loading(weights):
        network, spec = family.load(weights.path)
    return network.eval().requires_grad_(False), spec


@contextmanager
def loading(weights: Weights) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Each library fails in its own way on a damaged file.
        cause = " ".join(str(error).split())[:160]
        raise InputError(
            f"{weights.path}: not loadable ({cause}); get the weights again, "
            "or run them with --model module:function"
        ) from error
