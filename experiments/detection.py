"""Score the detection of people before and after dehazing (DR-Net, section IV-D).

The detector is pretrained on COCO, which has none of these photos. Each confidence interval is for
the change from the hazy photos, and is estimated by bootstrapping over the photos.
"""

import contextlib
import functools
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NotRequired, TypedDict

import numpy as np
from absl import flags
from benchmarks.timing import print_header, print_row
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from dehazing.app import runner
from dehazing.evaluation.results import IDENTITY_MODEL_NAME, load_dehazer
from dehazing.imaging.pixels import to_uint8
from dehazing.photos import read_rgb

if TYPE_CHECKING:
    from transformers import BaseImageProcessor, PreTrainedModel

PERSON_CATEGORY_ID = 1
MAX_DETECTIONS_PER_IMAGE = 100
BOOTSTRAP_SAMPLE_COUNT = 1000
CONFIDENCE_PERCENTILES = (2.5, 97.5)

FLAGS = flags.FlagValues()
flags.DEFINE_list("model", [], "Model names, model files or workdirs.", FLAGS)
flags.DEFINE_string("set", None, "A directory with hazy/ and boxes.json.", FLAGS)
flags.DEFINE_string("detector", "facebook/detr-resnet-50", "A Hugging Face model.", FLAGS)
flags.DEFINE_integer(
    "side", 800, "The shorter side of the detector's input, in pixels.", flag_values=FLAGS
)

type Corners = Sequence[float]  # Left, top, right and bottom, in pixels.


class Annotation(TypedDict):
    """A box in COCO's format. Ground truth has `id` and `iscrowd`, and a detection has `score`."""

    image_id: int
    category_id: int
    bbox: list[float]
    area: float
    id: NotRequired[int]
    iscrowd: NotRequired[int]
    score: NotRequired[float]


def create_annotation(image_id: int, corners: Corners) -> Annotation:
    """Return the annotation of one person."""
    left, top, right, bottom = corners
    width = right - left
    height = bottom - top
    return {
        "image_id": image_id,
        "category_id": PERSON_CATEGORY_ID,
        "bbox": [left, top, width, height],
        "area": width * height,
    }


@functools.cache
def load_detector() -> tuple[BaseImageProcessor, PreTrainedModel]:
    """Return the image processor and the network of --detector."""
    import transformers  # It must be imported after dehazing, which disables its telemetry.

    # DETR's default limits of 800 and 1333 pixels have this ratio.
    size = {"shortest_edge": FLAGS.side, "longest_edge": FLAGS.side * 5 // 3}
    processor = transformers.AutoImageProcessor.from_pretrained(FLAGS.detector, size=size)
    return processor, transformers.AutoModelForObjectDetection.from_pretrained(FLAGS.detector)


def detect_people(photos: Sequence[np.ndarray], model_name: str) -> list[Annotation]:
    """Dehaze H×W×3 uint8 `photos` with the named model, and return all detections of people."""
    import torch

    processor, detector = load_detector()
    dehaze = load_dehazer(model_name)
    detections = []
    for image_id, photo in enumerate(photos):
        with torch.inference_mode():
            outputs = detector(**processor(images=dehaze(photo), return_tensors="pt"))
        (objects,) = processor.post_process_object_detection(
            outputs, threshold=0, target_sizes=[photo.shape[:2]]
        )
        for box, label, score in zip(
            objects["boxes"], objects["labels"], objects["scores"], strict=True
        ):
            if detector.config.id2label[int(label)] == "person":
                detection = create_annotation(image_id, box.tolist())
                detection["score"] = float(score)
                detections.append(detection)
    return detections


def create_ground_truth(boxes_per_image: Sequence[Sequence[Corners]]) -> COCO:
    """Return a COCO data set whose image IDs are the indices of `boxes_per_image`."""
    annotations: list[Annotation] = []
    for image_id, boxes in enumerate(boxes_per_image):
        for corners in boxes:
            annotation = create_annotation(image_id, corners)
            annotation["id"] = len(annotations) + 1  # COCOeval uses ID 0 for "no match".
            annotation["iscrowd"] = 0
            annotations.append(annotation)
    ground_truth = COCO()
    ground_truth.dataset = {
        "images": [{"id": image_id} for image_id in range(len(boxes_per_image))],
        "annotations": annotations,
        "categories": [{"id": PERSON_CATEGORY_ID}],
    }
    ground_truth.createIndex()
    return ground_truth


def compute_average_precisions(
    boxes_per_image: Sequence[Sequence[Corners]], detections: list[Annotation]
) -> np.ndarray:
    """Return average precisions in percent, with the shape (1 + BOOTSTRAP_SAMPLE_COUNT)×2.

    Row 0 is for all the images, and each other row for one bootstrap sample. The columns are the
    AP at an IoU of 0.5, and COCO's mean over IoU thresholds.
    """
    ground_truth = create_ground_truth(boxes_per_image)
    evaluator = COCOeval(ground_truth, ground_truth.loadRes(detections), "bbox")
    evaluator.params.areaRng = evaluator.params.areaRng[:1]  # The first range covers all areas.
    evaluator.params.maxDets = [MAX_DETECTIONS_PER_IMAGE]
    evaluator.evaluate()
    matches_per_image = evaluator.evalImgs

    image_count = len(boxes_per_image)
    rng = np.random.default_rng(0)
    bootstrap_samples = rng.integers(image_count, size=(BOOTSTRAP_SAMPLE_COUNT, image_count))
    rows = []
    for image_ids in [range(image_count), *bootstrap_samples]:
        evaluator.evalImgs = [matches_per_image[image_id] for image_id in image_ids]
        evaluator.accumulate()
        precisions = evaluator.eval["precision"]  # Axis 0 is the IoU threshold, from 0.5 up.
        rows.append([precisions[0].mean(), precisions.mean()])
    return 100 * np.array(rows)


def format_cells(precisions: np.ndarray, baseline_precisions: np.ndarray) -> list[str]:
    """Format each AP and its change, from two arrays of shape (1 + BOOTSTRAP_SAMPLE_COUNT)×2."""
    changes = precisions - baseline_precisions
    cells = []
    for column in range(precisions.shape[1]):
        lower_bound, upper_bound = np.percentile(changes[1:, column], CONFIDENCE_PERCENTILES)
        cells.append(f"{precisions[0, column]:.1f}")
        cells.append(f"{changes[0, column]:+.1f} ({lower_bound:+.1f} to {upper_bound:+.1f})")
    return cells


def main(_: list[str]) -> None:
    """Print a row for the hazy photos, and one for each model."""
    boxes_by_file_name = json.loads(Path(FLAGS.set, "boxes.json").read_text())
    boxes_per_image = list(boxes_by_file_name.values())
    photos = [to_uint8(read_rgb(Path(FLAGS.set, "hazy", name))) for name in boxes_by_file_name]
    load_detector()  # Loading prints messages, which must precede the table.

    change_heading = "Change, with its 95% interval"
    headings = ("", "AP at 0.5", change_heading, "COCO's AP", change_heading)
    print_header(f"People in {len(photos)} photos", *headings)
    precisions = {}
    for model_name in [IDENTITY_MODEL_NAME, *FLAGS.model]:
        detections = detect_people(photos, model_name)
        with contextlib.redirect_stdout(io.StringIO()):  # pycocotools prints its progress.
            precisions[model_name] = compute_average_precisions(boxes_per_image, detections)
        cells = format_cells(precisions[model_name], precisions[IDENTITY_MODEL_NAME])
        print_row([model_name, *cells])


if __name__ == "__main__":
    runner.run_command(main, FLAGS, __doc__)
