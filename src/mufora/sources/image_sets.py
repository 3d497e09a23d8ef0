"""Sets of unrelated images, plain or as an annotation tool exports them."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from pathlib import Path

from mufora.errors import InputError
from mufora.files import read_text
from mufora.frames import Detections
from mufora.frames.bit_depth import bits_of
from mufora.frames.classes import ClassNames
from mufora.frames.images import ENDINGS, is_wide, layout_of, read_image, read_pixels
from mufora.options import SourceOptions
from mufora.sources.label_sets import finding, yolo
from mufora.sources.label_sets.labelled import Boxes, Labelled
from mufora.sources.labels import by_frame
from mufora.sources.sequence import Sequence, Source
from mufora.sources.stream import Stream, unstamped

CAMERA = "camera"
_IMAGE_FOLDERS = ("images", "jpegimages", "data", "obj_train_data")
_LABEL_FOLDERS = ("annotations", "labels", "labeltxt", "label")
_LABEL_ENDINGS = (".json", ".xml", ".txt", ".csv", ".jsonl", ".tfrecord")
_NO_LABELS = re.compile(
    r"readme|licen[sc]e|notes|metadata|classes|label_?(map|colors)|(train|val|valid|test)\.txt"
)
_SPLIT = re.compile(r"(train|val|valid|validation|test|default)\d*", re.IGNORECASE)
_NAMED_FILES = 3


@dataclass(frozen=True)
class _Set:
    name: str
    kind: str
    folder: Path
    images: dict[Path, Labelled]
    read: list[Path] = field(default_factory=list)
    """Its label files."""


def open_path(path: Path, options: SourceOptions) -> Source | None:
    finder = _Finder(ClassNames(options.truth.class_names), bool(options.truth.labels))
    sets = finder.in_file(path) if path.is_file() else finder.in_folder(path)
    if not sets:
        return None
    if len({own.name for own in sets}) < len(sets):
        raise InputError(f"{path}: holds two sets of one name; give one's label file")
    problems, read = finder.problems, {file for own in sets for file in own.read}
    sequences = [_sequence(own, options.rig.image_bits, problems) for own in sets]
    known = {file.absolute() for file in read | finder.left_out}
    unread = sorted(file for file in finder.seen if file.absolute() not in known)
    if unread and not options.truth.labels:
        listed = ", ".join(map(str, unread[:_NAMED_FILES]))
        more = f" and {len(unread) - _NAMED_FILES} more" if len(unread) > _NAMED_FILES else ""
        problems.append(f"files that may hold labels are not read: {listed}{more}")
    files = [*(file for own in sets for file in own.images), *sorted(read)]
    return Source(str(path), sets[0].kind, sequences, problems, lambda: files)


class _Finder:
    def __init__(self, names: ClassNames, has_other_labels: bool) -> None:
        self._names, self._has_other_labels = names, has_other_labels
        self.problems: list[str] = []
        self.seen: set[Path] = set()
        """Files that look like labels."""
        self.left_out: set[Path] = set()

    def in_file(self, path: Path) -> list[_Set]:
        ending = path.suffix.lower()
        if ending in ENDINGS:
            return [_Set(path.stem, "images", path.parent, {path: Labelled(path.name, None)})]
        if ending in (".yaml", ".yml") and yolo.scheme_of(path).classes:
            return self._described_by(path)
        labelled = finding.read_set(path, self._names) if ending in (".json", ".xml") else None
        return [] if labelled is None else [self._listed_in(path, labelled)]

    def in_folder(self, folder: Path) -> list[_Set]:
        if description := yolo.description_in(folder):
            return self._described_by(description)
        inside = {child.name.lower(): child for child in folder.iterdir() if child.is_dir()}
        place = next((inside[name] for name in _IMAGE_FOLDERS if name in inside), folder)
        images = _images_in(place)
        beside = [folder, place, *(inside[name] for name in _LABEL_FOLDERS if name in inside)]
        others = self._look_in(beside)
        stems = {image.stem for image in images}
        wholes = [
            f for f in sorted(others) if f.stem not in stems and f.suffix in (".json", ".xml")
        ]
        if sets := self._whole_files(wholes):
            return sets
        if images:
            return [self._one_by_one(folder.absolute().name, place, images, beside)]
        splits = [child for child in sorted(place.iterdir()) if child.is_dir()]
        if not all(_SPLIT.fullmatch(child.name) for child in splits):
            return []
        sets = []
        for split in self._to_test_on(splits):
            if place is folder:
                sets += self.in_folder(split)
            elif images := _images_in(split):
                labels = [split, *(other / split.name for other in beside[2:]), *beside[2:]]
                sets.append(self._one_by_one(split.name, split, images, labels))
        return sets

    def _look_in(self, folders: Iterable[Path]) -> set[Path]:
        files = {
            file
            for folder in folders
            if folder.is_dir()
            for file in folder.iterdir()
            if file.suffix.lower() in _LABEL_ENDINGS
            and file.name[0] != "."
            and not _NO_LABELS.match(file.name.lower())
        }
        self.seen |= files
        return files

    def _to_test_on(self, splits: list[Path]) -> list[Path]:
        """A model does too well on what it was trained on."""
        others = [split for split in splits if "train" not in split.name.lower()]
        for split in splits if others else ():
            if split not in others:
                self.problems.append(f"{split} is left out, as it is for training; give it alone")
                self.left_out.add(split)
        return others or splits

    def _whole_files(self, files: list[Path]) -> list[_Set]:
        if len(files) > 20:  # Then each is of one image.
            return []
        files = [f for f in files if f.name.startswith("instances_")] or files
        found = {
            f: finding.read_set(f, self._names) for f in self._to_test_on(files) if _may_be_set(f)
        }
        sets = [self._listed_in(file, images) for file, images in found.items() if images]
        if len({file for own in sets for file in own.images}) < sum(
            len(own.images) for own in sets
        ):
            names = " and ".join(str(own.read[0]) for own in sets)
            raise InputError(f"{names} label the same images; give one of them as the source")
        return sets

    def _listed_in(self, path: Path, labelled: list[Labelled]) -> _Set:
        split, here = path.stem.removeprefix("instances_"), path.absolute().parent
        places = [here / "images", here.parent / split, here.parent / "images" / split]
        places += [here.parent / "images", here / split, here / "data", here]
        for folder in places:
            if any((folder / own.image).is_file() for own in labelled[:50]):
                files = [folder / own.image for own in labelled]
                break
        else:
            folder = next((place for place in places if _images_in(place, deep=True)), places[0])
            files = _by_name(labelled, folder, path)
        if len(set(files)) < len(files):
            raise InputError(f"{path}: lists {Counter(files).most_common(1)[0][0]} twice; keep one")
        is_usual = split in ("annotations", "labels", "result", "samples", "_annotations.coco")
        kind = "cvat" if path.suffix.lower() == ".xml" else "coco"
        images = dict(zip(files, labelled, strict=True))
        return _Set(here.name if is_usual else split, kind, folder, images, [path])

    def _described_by(self, path: Path) -> list[_Set]:
        scheme, sets = yolo.scheme_of(path), []
        for name, places in yolo.splits(path).items():
            images = [image for place in places for image in _images_at(place)]
            if images:
                folder = Path(os.path.commonpath([image.parent for image in images]))
                files = {str(image): _text_file_of(image) for image in images}
                self._look_in({file.parent for file in files.values()})
                files = {image: file for image, file in files.items() if file.is_file()}
                own = self._with_files(name, folder, {i: str(i) for i in images}, files, scheme)
                sets.append(own)
        if not sets:
            raise InputError(f"{path}: none of its splits has images; fix its paths")
        return sets

    def _one_by_one(self, name: str, folder: Path, images: list[Path], beside: list[Path]) -> _Set:
        beside = [*beside, _text_file_of(images[0].absolute()).parent]
        self._look_in(beside[:-1])
        keys, files = {image: image.stem for image in images}, finding.files_by_image(beside)
        stems = set(keys.values())
        files = {stem: file for stem, file in files.items() if stem in stems}
        self.seen -= {file for file in self.seen if file.stem in files and file.suffix == ".txt"}
        return self._with_files(name, folder, keys, {} if self._has_other_labels else files)

    def _with_files(
        self,
        name: str,
        folder: Path,
        keys: dict[Path, str],
        files: dict[str, Path],
        scheme: yolo.Scheme | None = None,
    ) -> _Set:
        """In YOLO's sets, an image without a file shows nothing. In VOC's, it is not labelled."""
        by_key = {own.image: own for own in finding.read_each(files, self._names, scheme)}
        is_yolo = any(file.suffix.lower() == ".txt" for file in files.values())
        if files and (missing := sum(key not in files for key in keys.values())):
            meaning = "are taken to show nothing" if is_yolo else "are in no rate"
            self.problems.append(f"{folder}: images without a label file {meaning}: {missing}")
        absent = partial(Boxes, [], folder) if is_yolo else None
        images = {image: by_key.get(key) or Labelled(key, absent) for image, key in keys.items()}
        kind = "yolo" if is_yolo else "voc" if files else "images"
        scheme = scheme or (
            yolo.scheme_around(next(iter(files.values())).parent) if is_yolo else None
        )
        named = [scheme.origin] if scheme and scheme.origin else []
        return _Set(name, kind, folder, images, [*files.values(), *named])


def _may_be_set(file: Path) -> bool:
    """A broken file of a folder stops it only if it is plainly of labels."""
    with file.open("rb") as content:
        start = content.read(2**16)
    marks = (
        rb'"(images|annotations?(_id)?|categories|labels|samples|licenses|classes)"|<annotations'
    )
    return bool(re.search(marks, start))


def _images_in(folder: Path, deep: bool = False) -> list[Path]:
    found = (folder.rglob("*") if deep else folder.iterdir()) if folder.is_dir() else ()
    files = [file for file in found if file.suffix.lower() in ENDINGS and file.name[0] != "."]
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda m: m[0].zfill(20), str(file)))


def _images_at(place: Path) -> list[Path]:
    """A folder of them, or a text file that lists them."""
    if place.is_dir():
        return _images_in(place, deep=True)
    lines = [line.strip().replace("\\", "/") for line in read_text(place).splitlines()]
    files = [place.parent / line for line in lines if line]
    # CVAT's lists start with a folder that is not in its export.
    return [f if f.exists() else place.parent / str(f).partition("/data/")[2] for f in files]


def _text_file_of(image: Path) -> Path:
    start, found, end = str(image).rpartition("/images/")
    file = Path(f"{start}/labels/{end}" if found else image).with_suffix(".txt")
    return file if file.parent.is_dir() else image.with_suffix(".txt")


def _by_name(labelled: list[Labelled], folder: Path, origin: Path) -> list[Path]:
    """The paths are those of the tool's own machine, so each goes by as much of its end as fits."""
    by_stem = defaultdict(list)
    for file in _images_in(folder, deep=True):
        by_stem[file.stem].append(file)

    def shared(file: Path, wanted: Path) -> int:
        same = map(str.__eq__, file.parts[::-1], wanted.parts[::-1])
        return len(list(takewhile(bool, same)))

    files = []
    for own in labelled:
        wanted = Path(own.image)
        if wanted.suffix.lower() not in ENDINGS:
            wanted = Path(f"{wanted}.jpg")
        # Label Studio puts eight digits before the name of an upload.
        alike = by_stem[wanted.stem] or by_stem[re.sub(r"^[0-9a-f]{8}-", "", wanted.stem)]
        best = [f for f in alike if shared(f, wanted) == max(shared(o, wanted) for o in alike)]
        if len(best) > 1:
            raise InputError(f"{origin}: {own.image} could be {best[0]} or {best[1]}; fix its path")
        files.append(best[0] if best else folder / wanted.name)
    if not any(file.is_file() for file in files):
        raise InputError(f"{origin}: its images are not there; put them in {folder}")
    return files


def _sequence(own: _Set, bits: int, problems: list[str]) -> Sequence:
    files, labelled = list(own.images), list(own.images.values())
    stamps_ns, stems = unstamped(len(files)), Counter(file.stem for file in files)
    names = [f.stem if stems[f.stem] == 1 else os.path.relpath(f, own.folder) for f in files]
    if not bits and any(map(is_wide, files[:: max(len(files) // 8, 1)])):
        bits = bits_of(len(files), lambda i: read_pixels(files[i]), str(own.folder), problems)

    def labels(index: int) -> Detections | None:
        boxes = labelled[index].boxes
        return boxes().upright(files[index].name, layout_of(files[index])) if boxes else None

    return Sequence(
        own.name,
        stamps_ns,
        {
            CAMERA: Stream(
                stamps_ns,
                lambda index: read_image(files[index], bits or 16),
                file=files.__getitem__,
            )
        },
        scored=(CAMERA,),
        labels=by_frame(CAMERA, labels) if any(image.boxes for image in labelled) else None,
        names=names,
        frame_conditions=[image.conditions for image in labelled] if own.kind == "coco" else None,
        stamped=False,
    )
