"""`mufora benchmark` on PNG files, beside Ultralytics at half precision in batches of 32."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2

_PEER = """
import sys
from mufora.detect import offline
model = offline.ultralytics().YOLO(sys.argv[2])
options = dict(half=True, batch=32, conf=0.05, stream=True, verbose=False)
for result in model.predict(sys.argv[1], **options):
    result.boxes.data.cpu()
"""


def _seconds(*command: object) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, command)], check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "images", type=Path, help="a folder of JPEG files, to be repeated as 640x360 PNGs"
    )
    parser.add_argument("--model", required=True)
    parser.add_argument("--count", type=int, default=36_000)
    parser.add_argument("--peer-count", type=int, default=36_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        originals = [root / f"{file.stem}.png" for file in arguments.images.glob("*.jpg")]
        for png in originals:
            cv2.imwrite(
                str(png),
                cv2.resize(cv2.imread(str(arguments.images / f"{png.stem}.jpg")), (640, 360)),
            )
        for count in {arguments.count, arguments.peer_count}:
            (root / str(count)).mkdir()
            for number in range(count):
                os.link(originals[number % len(originals)], root / str(count) / f"{number:06d}.png")
            ours = _seconds(
                "-m",
                "mufora",
                "benchmark",
                root / str(count),
                "--model",
                arguments.model,
                "--out",
                root / f"run{count}",
            )
            print(f"{count} images, whole command: mufora {ours:.1f} s", flush=True)
            if count == arguments.peer_count:
                peer = _seconds("-c", _PEER, root / str(count), arguments.model)
                print(f"  Ultralytics {peer:.1f} s, {peer / ours:.2f}x", flush=True)


if __name__ == "__main__":
    main()
