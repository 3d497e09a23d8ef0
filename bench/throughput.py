"""`mufora benchmark` on image files, beside Ultralytics: in batches at half precision on a GPU."""

import argparse
import os
import tempfile
from pathlib import Path

import cv2
from timing import mufora, python

_PEER = """
import os, sys, torch
from mufora.detect import offline
model = offline.ultralytics().YOLO(sys.argv[2])
batches = dict(half=True, batch=32) if torch.cuda.is_available() else {}
for result in model.predict(sys.argv[1], conf=0.05, stream=True, verbose=False, **batches):
    torch.set_num_threads(len(os.sched_getaffinity(0)))  # Else it leaves one core idle.
    result.boxes.data.cpu()
"""


def _folder(originals: list[Path], folder: Path, count: int) -> Path:
    folder.mkdir()
    for number in range(count):
        file = originals[number % len(originals)]
        os.link(file, folder / f"{number:06d}{file.suffix}")
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="a folder of JPEG files, to be repeated")
    parser.add_argument("--model", required=True)
    parser.add_argument("--count", type=int, default=600)
    parser.add_argument("--size", type=int, nargs=2, default=(640, 360))
    parser.add_argument("--format", default="png")
    arguments = parser.parse_args()
    counts, model = (arguments.count // 10, arguments.count), arguments.model
    with tempfile.TemporaryDirectory() as name:
        root, originals, seconds = Path(name), [], []
        for file in sorted(arguments.images.glob("*.jpg"))[: arguments.count]:
            originals.append(root / f"{file.stem}.{arguments.format}")
            cv2.imwrite(str(originals[-1]), cv2.resize(cv2.imread(str(file)), arguments.size))
        mufora("benchmark", originals[0], "--model", model, f"--out={root}/first")  # Converts it.
        for count in counts:
            folder = _folder(originals, root / str(count), count)
            ours = mufora("benchmark", folder, "--model", model, f"--out={root}/run{count}")
            peer = python("-c", _PEER, folder, model)
            seconds.append((ours.seconds, peer.seconds))
            print(f"{count} images: mufora {ours}; stock {peer}, {peer[0] / ours[0]:.2f}x")
    ours_ms, peer_ms = (
        1000 * (long - short) / (counts[1] - counts[0])
        for short, long in zip(*seconds, strict=True)
    )
    print(f"each further: mufora {ours_ms:.1f} ms; stock {peer_ms:.1f}, {peer_ms / ours_ms:.2f}x")


if __name__ == "__main__":
    main()
