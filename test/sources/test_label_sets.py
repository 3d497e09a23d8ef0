"""One small set, as each annotation tool exports it."""

import json
import re

import numpy as np
import pytest
from PIL import Image
from support import source

from mufora.errors import InputError

SIZE = 200, 100
TRUTH = {"a": [("car", [20, 10, 60, 50]), ("person", [100, 40, 120, 90])], "b": []}
NAMES = ["person", "car"]


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), newline="")
    return path


def images(folder, prefix="", orientation=1):
    folder.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[0x0112] = orientation
    for name in TRUTH:
        size = SIZE[::-1] if orientation > 4 else SIZE
        Image.new("RGB", size).save(folder / f"{prefix}{name}.jpg", exif=exif)


def xywh(box, scale=1):
    x1, y1, x2, y2 = (np.array(box) * scale).tolist()
    return [x1, y1, x2 - x1, y2 - y1]


SHARES = 1 / np.array(SIZE * 2)


def yolo_files(folder, form="{} {} {} {} {}\n"):
    for name, boxes in TRUTH.items():
        rows = ((NAMES.index(label), *xywh(box, SHARES)) for label, box in boxes)
        lines = (form.format(i, x + w / 2, y + h / 2, w, h) for i, x, y, w, h in rows)
        put(folder / f"{name}.txt", "".join(lines))


def ultralytics(root):
    for split in ("train", "val"):
        images(root / "images" / split)
        yolo_files(root / "labels" / split)
    text = "path: /elsewhere\ntrain: images/train\nval: images/val\nnames:\n  0: person\n  1: car"
    return put(root / "data.yaml", text)


def roboflow(root):
    images(root / "valid/images")
    yolo_files(root / "valid/labels", "{} {} {} {} {}\r\n\r\n")
    put(root / "data.yaml", f"train: ../train/images\nval: ../valid/images\nnames: {NAMES}")
    return root


def label_img(root):
    images(root)
    yolo_files(root, "{}.0\t{:.6e}\t{}\t{}\t{}\n")
    put(root / "classes.txt", "\ufeffPerson\r\nCar\r\n")
    return root


def outlines(root):
    images(root / "images")
    put(root / "labels/a.txt", "1 .1 .1 .3 .1 .2 .5\n0 .5 .4 .6 .4 .6 .9 .5 .9")
    put(root / "classes.txt", "person\ncar")
    return root


def cvat_yolo(root):
    images(root / "obj_train_data")
    yolo_files(root / "obj_train_data")
    put(root / "obj.names", "person\ncar\n")
    put(root / "train.txt", "data/obj_train_data/a.jpg\ndata/obj_train_data/b.jpg\n")
    return root


def coco_content(path="{}.jpg", text=lambda value: value):
    return {
        "images": [
            {"id": i, "file_name": path.format(name), "width": text(200), "height": text(100)}
            for i, name in enumerate(TRUTH)
        ],
        "categories": [{"id": i, "name": name} for i, name in enumerate(NAMES)],
        "annotations": [
            {
                "id": i,
                "image_id": text(0),
                "category_id": text(NAMES.index(label)),
                "bbox": list(map(text, xywh(box))),
                "iscrowd": text(0),
            }
            for i, (label, box) in enumerate(TRUTH["a"])
        ],
    }


def coco(folder, file, path="{}.jpg", prefix="", text=lambda value: value):
    def write(root):
        images(root / folder, prefix)
        put(root / file, coco_content(path, text))
        return root

    return write


def cvat(root):
    images(root / "images")
    shapes = (
        '<box label="car" xtl="20.00" ytl="10" xbr="60" ybr="50" occluded="0"/>'
        '<polygon label="person" points="100,40;120,40;110,90"/><tag label="day"/>'
    )
    entry = '<image name="{}.jpg" width="200" height="100">{}</image>'.format
    put(
        root / "annotations.xml", f"<annotations>{entry('a', shapes)}{entry('b', '')}</annotations>"
    )
    return root


def voc(root):
    images(root / "JPEGImages")
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>".format
    for name, boxes in TRUTH.items():
        entries = "".join(
            f"<object><name>{label}</name><difficult>False</difficult>"
            f"<bndbox>{corners(*box)}</bndbox></object>"
            for label, box in boxes
        )
        put(root / f"Annotations/{name}.xml", f"<annotation>{entries}</annotation>")
    return root


def label_studio(root, short=False):
    images(root / "images")
    tasks = []
    for name, boxes in TRUTH.items():
        size, image = (
            {"original_width": 200, "original_height": 100},
            f"/data/upload/3/0a1b2c3d-{name}.jpg",
        )
        values = [
            dict(zip(("x", "y", "width", "height"), xywh(box, 100 * SHARES), strict=True))
            | {"rotation": 0, "rectanglelabels": [label.title()]}
            for label, box in boxes
        ]
        done = [{"result": [size | {"value": value} for value in values]}]
        tasks.append(
            {"image": image, "annotation_id": 1, "label": [size | value for value in values]}
            if short
            else {"data": {"image": image}, "annotations": done}
        )
    put(root / "project-3.json", tasks)
    return root


def fiftyone(root, whole=False):
    images(root / "data")
    notes = {
        name: [{"label": label, "bounding_box": xywh(box, SHARES)} for label, box in boxes]
        for name, boxes in TRUTH.items()
    }
    samples = [
        {"filepath": f"data/{name}.jpg", "ground_truth": {"_cls": "Detections", "detections": own}}
        for name, own in notes.items()
    ]
    content = {"samples": samples} if whole else {"classes": None, "labels": notes}
    put(root / ("samples.json" if whole else "labels.json"), content)
    return root


def turned_in_coco(root):
    images(root / "images")
    content = coco_content()
    content["annotations"][1] |= {"bbox": [85, 55, 50, 20], "attributes": {"rotation": 90.0}}
    return put(root / "labels.json", content)


def cvat_shapes(root):
    path = cvat(root) / "annotations.xml"
    corners = " ".join(
        f'x{row}{side}{face}="{x}" y{row}{side}{face}="{y}"'
        for face in "12"
        for side, x in (("l", 20), ("r", 60))
        for row, y in (("t", 10), ("b", 50))
    )
    part = '<polygon label="person" group_id="3" points="{}"/>'.format
    shapes = f'<cuboid label="car" {corners}/>{part("100,40;120,50")}{part("105,70;110,90")}'
    return put(path, re.sub('<box.*<tag label="day"/>', shapes, path.read_text()))


def label_studio_ellipse(root):
    tasks = json.loads((label_studio(root) / "project-3.json").read_text())
    value = {"x": 55, "y": 65, "radiusX": 12.5, "radiusY": 10, "rotation": 90}
    tasks[0]["annotations"][0]["result"][1]["value"] = value | {"ellipselabels": ["person"]}
    return put(root / "project-3.json", tasks)


def kitti_text(root):
    images(root / "data")
    line = "{} 0 0 0 {} {} {} {} 0 0 0 0 0 0 0\n".format
    put(root / "labels/a.txt", line("Car", 20, 10, 60, 50) + line("Pedestrian", 100, 40, 120, 90))
    return root


def yolo_line_twice(root):
    path = label_img(root) / "a.txt"
    return put(path, path.read_text() * 2).parent


EXPORTS = {
    **{f.__name__: f for f in (turned_in_coco, cvat_shapes, label_studio_ellipse)},
    **{f.__name__: f for f in (kitti_text, yolo_line_twice)},
    **{f.__name__: f for f in (ultralytics, roboflow, label_img, outlines, cvat_yolo, cvat, voc)},
    "coco as text": coco("images", "annotations/instances_default.json", text=str),
    "roboflow's coco": coco("test", "test/_annotations.coco.json"),
    "fiftyone's coco": coco("data", "labels.json", "/home/someone/fiftyone/{}.jpg"),
    "label studio's coco": coco("images", "result.json", "images\\3\\ab12cd34-{}.jpg", "ab12cd34-"),
    "label studio": label_studio,
    "label studio, short": lambda root: label_studio(root, short=True),
    "fiftyone": fiftyone,
    "fiftyone, whole": lambda root: fiftyone(root, whole=True),
}


def labels_of(path, **options):
    (sequence,) = source(path, **options).sequences
    return [sequence.frame(index) for index in sequence.indices]


def assert_truth(frames):
    assert len(frames) == len(TRUTH)
    for frame, boxes in zip(frames, TRUTH.values(), strict=True):
        labels = frame.labels["camera"]
        assert labels.label.tolist() == [label for label, _ in boxes]
        assert labels.xyxy.round(3).tolist() == [box for _, box in boxes]
        assert labels.score.all()


@pytest.mark.parametrize("tool", EXPORTS)
def test_every_export_gives_the_same_labels(tmp_path, tool):
    path = EXPORTS[tool](tmp_path / "set")
    assert_truth(labels_of(path))
    assert not [problem for problem in source(path).problems if "not read" in problem]


def test_predictions_crowds_and_shares_are_not_taken_for_targets(tmp_path):
    path = fiftyone(tmp_path / "a", whole=True) / "samples.json"
    assert not labels_of(put(path, path.read_text().replace("ground_truth", "predictions")))[
        0
    ].labels
    path, crowd = (
        cvat(tmp_path / "b") / "annotations.xml",
        '<attribute name="iscrowd">true</attribute>',
    )
    put(path, path.read_text().replace('occluded="0"/>', f">{crowd}</box>"))
    assert labels_of(path)[0].labels["camera"].score.tolist() == [0, 1]
    content = coco_content()
    content["annotations"] = [content["annotations"][0] | {"bbox": [0.1, 0.1, 0.2, 0.4]}]
    assert "are shares" in labels_of(put(tmp_path / "b/c.json", content))[0].problems[0]
    path = label_studio(tmp_path / "c") / "project-3.json"
    with pytest.raises(InputError, match="brush mask"):
        source(put(path, path.read_text().replace('"rotation"', '"rle"')))


def test_ids_without_names_ask_for_them(tmp_path):
    (label_img(tmp_path / "set") / "classes.txt").unlink()
    with pytest.raises(InputError, match="--class-names"):
        source(tmp_path / "set")
    assert_truth(labels_of(tmp_path / "set", class_names=NAMES))


def test_label_files_that_are_not_read_are_named(tmp_path):
    images(tmp_path)
    put(tmp_path / "_annotations.csv", "filename,class,xmin\na.jpg,car,20")
    assert "not read: " + str(tmp_path / "_annotations.csv") in source(tmp_path).problems[0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda c: c["images"][1].update(id="0"), "a.jpg and b.jpg both have the id 0"),
        (lambda c: c["categories"][1].update(id=0), "person and car both have the id"),
        (lambda c: c["annotations"].append(c["annotations"][0]), "box 0 twice"),
        (lambda c: c["annotations"][0].update(bbox=[60, 10, -40, 40]), "inverted"),
        (lambda c: c["annotations"][0].update(image_id=9), "image id 9"),
        (lambda c: c["annotations"][0].update(iscrowd="maybe"), "neither true nor false"),
        (lambda c: c["annotations"][0].pop("bbox"), "no 'bbox'"),
    ],
)
def test_faults_of_a_file_stop_it(tmp_path, change, cause):
    images(tmp_path)
    change(content := coco_content())
    with pytest.raises(InputError, match=cause):
        source(put(tmp_path / "labels.json", content))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 40 30 40 40", "not in shares"),
        ("7 .2 .3 .2 .4", "no class 7"),
        ("1 .2 .3", "not a class"),
    ],
)
def test_a_faulty_yolo_file_leaves_its_image_unlabelled_and_says_why(tmp_path, line, cause):
    put(label_img(tmp_path) / "a.txt", line)
    frame = labels_of(tmp_path)[0]
    assert not frame.labels
    assert cause in frame.problems[0]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_in_stored_pixels_turn_with_their_image(tmp_path, orientation):
    images(tmp_path, orientation=orientation)
    stored = Image.open(tmp_path / "a.jpg")
    stored.paste("white", (10, 20, 50, 60))
    stored.save(tmp_path / "a.jpg", exif=stored.getexif())
    content = coco_content()
    content["images"][0] |= {"width": 100, "height": 200}
    content["annotations"][0]["bbox"] = [10, 20, 40, 40]
    frame = labels_of(put(tmp_path / "labels.json", content))[0]
    x1, y1, x2, y2 = frame.labels["camera"].xyxy[0].astype(int)
    assert frame.views["camera"].image[y1:y2, x1:x2].mean() > 245


def test_labels_for_another_size_are_caught(tmp_path):
    images(tmp_path)
    content = coco_content()
    content["images"][0] |= {"width": 400, "height": 200}
    frame = labels_of(put(tmp_path / "labels.json", content))[0]
    assert not frame.labels
    assert "are for 400x200 pixels" in frame.problems[0]


P = "100 0 100 {} 0 100 50 0 0 0 1 0"
LIDAR = "0 -1 0 0 0 0 -1 0 1 0 0 0"


def kitti_files(pictures, clouds):
    pictures.mkdir(parents=True)
    clouds.mkdir(parents=True)
    for number in range(2):
        Image.new("RGB", SIZE).save(pictures / f"{number:06}.png")
        np.array([[10, -2, 1, 0.5]], "f4").tofile(clouds / f"{number:06}.bin")


def pixel_of_the_point(sequence):
    frame = sequence.frame(1)
    _, (pixel,) = frame.views["left"].lens.pixels(frame.points("left"))
    return divmod(int(pixel), SIZE[0])


def test_kitti_tracking_has_its_tracks_and_odometry_its_poses(tmp_path):
    cameras = "".join(f"P{i}: {P.format(-50 * (i % 2))}\n" for i in range(4))
    split = tmp_path / "tracking/training"
    kitti_files(split / "image_02/0004", split / "velodyne/0004")
    put(split / "calib/0004.txt", f"{cameras}R_rect 1 0 0 0 1 0 0 0 1\nTr_velo_cam {LIDAR}\n")
    put(split / "label_02/0004.txt", "1 7 Car 0 0 0 20 10 60 50 1.5 1.6 4 2 1 12 0\n")
    (tracking,) = source(tmp_path / "tracking").sequences
    assert [tracking.frame(i).labels["left"].id.tolist() for i in range(2)] == [[], ["7"]]
    drive = tmp_path / "odometry/sequences/04"
    kitti_files(drive / "image_2", drive / "velodyne")
    put(drive / "calib.txt", f"{cameras}Tr: {LIDAR}\n")
    put(drive / "times.txt", "0.000000e+00\n1.040000e-01\n")
    poses = "".join(f"1 0 0 0 0 1 0 0 0 0 1 {z}\n" for z in (0, 1.3))
    put(tmp_path / "odometry/poses/04.txt", poses)
    (odometry,) = source(tmp_path / "odometry").sequences
    assert odometry.frame(1).world_from_base[:3, 3] == pytest.approx([1.3, 0, 0], abs=1e-6)
    assert np.diff(odometry.stamps_ns) == pytest.approx([1.04e8])
    assert pixel_of_the_point(tracking) == pixel_of_the_point(odometry) == (40, 120)


def test_an_unrectified_kitti_drive_gets_its_own_lens(tmp_path):
    drive = tmp_path / "day/day_drive_0001_extract"
    kitti_files(drive / "image_02/data", drive / "velodyne_points/data")
    level = "1 0 0 0 1 0 0 0 1"
    camera = (
        "S_{0}: 200 100\nK_{0}: 150 0 95 0 150 60 0 0 1\nD_{0}: 0 0 0 0 0\nR_{0}: {1}\n"
        "T_{0}: 0 0 0\nS_rect_{0}: 180 80\nR_rect_{0}: {1}\nP_rect_{0}: {2}\n"
    )
    text = "".join(camera.format(f"0{i}", level, P.format(-50 * (i % 2))) for i in range(4))
    put(tmp_path / "day/calib_cam_to_cam.txt", text)
    put(tmp_path / "day/calib_velo_to_cam.txt", "R: 0 -1 0 0 0 -1 1 0 0\nT: 0 0 0\n")
    assert pixel_of_the_point(source(drive).sequences[0]) == (45, 125)
