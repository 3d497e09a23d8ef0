"""Untrained detectors of every family, small enough to build in a second."""

import cv2
import numpy as np
import torch

from mufora.detect import offline

NAMES = ["person", "car", "cone"]


def pictures(count=3, sizes=((90, 160), (120, 100))):
    """Coloured blotches, in which an untrained network sees something everywhere."""
    rng = np.random.default_rng(0)
    return [
        cv2.resize(rng.integers(256, size=(7, 9, 3), dtype=np.uint8), sizes[i % len(sizes)][::-1])
        for i in range(count)
    ]


def _awake(model, run):
    """With their first statistics, untrained layers give every image the same scores."""
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            module.train()
    with torch.no_grad():
        run(torch.from_numpy(np.stack(pictures(8, [(128, 128)]))).permute(0, 3, 1, 2) / 255)
    return model.eval()


def yolo(path, name="yolov8", channels=3, names=NAMES):
    offline.ultralytics()
    from ultralytics.nn import tasks

    torch.manual_seed(0)
    settings = tasks.yaml_model_load(f"{name}.yaml")
    settings |= {"scales": {"n": [0.1, 0.125, 1024]}, "scale": "n"}
    task = tasks.guess_model_task(settings)
    kind = {"detect": "Detection", "segment": "Segmentation", "pose": "Pose", "obb": "OBB"}[task]
    model = getattr(tasks, f"{kind}Model")(settings, channels, len(names), verbose=False)
    model.names, head = dict(enumerate(names)), model.model[-1]
    _awake(model.eval(), lambda images: model(images[:, :channels]))
    for branch in filter(None, (head.cv3, getattr(head, "one2one_cv3", None))):
        for level in branch:
            level[-1].weight.data *= 4
            level[-1].bias.data[:] = -2
    torch.save({"model": model, "train_args": {"imgsz": 128, "task": task}}, path)
    return path


def export(path, form="onnx", **settings):
    model = offline.ultralytics().YOLO(path)
    return model.export(format=form, **settings, **({"simplify": False} if form == "onnx" else {}))


def hugging_face(folder, kind="Detr", **processor):
    library = offline.transformers()
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    if kind == "Yolos":
        sizes |= {"intermediate_size": 32, "image_size": [96, 96], "num_detection_tokens": 20}
    else:
        stages = {"depths": [1] * 4, "hidden_sizes": [16] * 4, "out_features": ["stage4"]}
        sizes = {
            "backbone_config": library.ResNetConfig(embedding_size=8, **stages),
            "d_model": 32,
            "num_queries": 20,
            "encoder_layers": 1,
            "decoder_layers": 1,
            "encoder_ffn_dim": 32,
            "decoder_ffn_dim": 32,
        }
    config = getattr(library, f"{kind}Config")(id2label=dict(enumerate(NAMES)), **sizes)
    model = getattr(library, f"{kind}ForObjectDetection")(config)
    for name, parameter in model.named_parameters():
        if parameter.ndim > 1 and "backbone" not in name:
            torch.nn.init.normal_(parameter, std=0.25)
        if name == "class_labels_classifier.bias":
            parameter.data[:] = 0
    model.save_pretrained(folder)
    processor = {"size": {"shortest_edge": 96, "longest_edge": 160}} | processor
    getattr(library, f"{kind}ImageProcessor")(**processor).save_pretrained(folder)
    return folder
