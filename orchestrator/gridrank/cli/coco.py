"""`gridrank eval` and `gridrank aggregate`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gridrank.cli.options import PATH, Emit, emit_option, examples
from gridrank.errors import printable

if TYPE_CHECKING:
    from gridrank.coco import Aggregate, Summary

_FORMATS = ("text", "json")


def _parsed(parse: Callable[[str], Any], example: str) -> Callable[..., Any]:
    """A callback for a value that is written out, or is the name of a JSON or YAML file."""

    def callback(_context: click.Context, _option: object, text: str | None) -> Any:
        if text is None:
            return None
        if text.lower().endswith((".json", ".yaml", ".yml")):
            from gridrank.readers.documents import read_document

            return read_document(Path(text))
        try:
            return parse(text)
        except ValueError:
            raise click.BadParameter(f"got {text!r}. Write it like {example}.") from None

    return callback


def _list_of(kind: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    return lambda text: list(map(kind, text.strip("[] ").replace(",", " ").split()))


def _category_map(text: str) -> str | dict[int, int]:
    if text in ("zero-based", "one-based"):
        return text
    pairs = [pair.split(":") for pair in text.split(",")]
    return {int(source): int(target) for source, target in pairs}


@click.command(
    "eval",
    epilog=examples("eval --gt truth.json --dt boxes.json --iou-type bbox --manifest weather.csv"),
)
@click.option(
    "--gt",
    type=PATH,
    required=True,
    metavar="PATH",
    help="Ground truth: COCO, YOLO, Pascal VOC or BDD100K.",
)
@click.option(
    "--dt",
    type=PATH,
    required=True,
    metavar="PATH",
    help="Predictions: COCO, YOLO, BDD100K, CSV or a bundle.",
)
@click.option(
    "--iou-type", type=click.Choice(["bbox", "segm", "boundary", "keypoints"]), required=True
)
@click.option("--manifest", type=PATH, metavar="FILE", help="Also score each slice of this table.")
@click.option(
    "--axis",
    "axes",
    multiple=True,
    metavar="NAME",
    help="Also slice by this field of the ground truth's images. May be repeated.",
)
@click.option("--cross", multiple=True, metavar="A,B", help="Slice axes jointly. May be repeated.")
@click.option("--label", help="The run's name in a sliced document, which aggregate joins by.")
@click.option("--per-class", is_flag=True, help="Add each category's AP.")
@click.option(
    "--parity-mode",
    type=click.Choice(["strict", "corrected", "aligned"]),
    default="strict",
    show_default=True,
    help="strict gives the bits of pycocotools, and corrected mends its quirks.",
)
@click.option(
    "--max-dets",
    callback=_parsed(_list_of(int), "1,10,100"),
    metavar="N,N,N",
    help="Caps on the detections of an image and category.  [default: 1,10,100; keypoints: 20]",
)
@click.option(
    "--rules",
    type=click.Choice(["coco", "lvis"]),
    help="lvis counts only the categories for which an image was checked.  [default: coco]",
)
@click.option("--use-cats/--no-use-cats", default=True, help="Keep categories apart, or pool them.")
@click.option(
    "--sigmas",
    callback=_parsed(_list_of(float), "0.026,0.025,0.025"),
    metavar="S,S,...|FILE",
    help="One for each keypoint.  [default: COCO's 17]",
)
@click.option(
    "--boundary-ratio",
    type=float,
    help="A boundary's depth, as a share of the image's diagonal.  [default: 0.02]",
)
@click.option(
    "--box-format",
    type=click.Choice(["xywh", "xyxy", "cxcywh"]),
    help="How the results write a box.  [default: xywh]",
)
@click.option(
    "--box-units",
    type=click.Choice(["pixels", "normalized"]),
    help="The unit of the results' boxes and keypoints.  [default: pixels]",
)
@click.option(
    "--category-map",
    callback=_parsed(_category_map, "0:1,1:2"),
    metavar="MAP",
    help="From the results' category ids to the ground truth's: pairs such as 0:1,1:2, a file, or "
    "zero-based or one-based for positions among its categories.",
)
@click.option(
    "--predicted-classes",
    metavar="FILE",
    help="The model's class names in its own order, to join its labels by name.",
)
@click.option(
    "--score-column",
    type=click.Choice(["last", "second"]),
    help="Where YOLO predictions have the score.  [default: last]",
)
@click.option(
    "--format",
    type=click.Choice(["coco", "yolo", "voc", "bdd100k"]),
    help="The ground truth's format, if its files do not show it.",
)
@click.option(
    "--split", help="The split of a YOLO or Pascal VOC data set.  [default for YOLO: val]"
)
@click.option(
    "--classes", metavar="FILE", help="The class names of YOLO, Pascal VOC or BDD100K ground truth."
)
@click.option(
    "--first-pixel",
    type=click.IntRange(0, 1),
    metavar="0|1",
    help="The number of the first pixel in Pascal VOC labels.  [default: 1]",
)
@click.option("--crowds-as-objects", is_flag=True, help="Score crowd annotations as objects.")
@click.option(
    "--object-area",
    type=click.Choice(["mask", "box", "crowdpose"]),
    help="Measure objects this way, whatever area they state. crowdpose is 0.53 of the box.",
)
@emit_option(_FORMATS)
def evaluate(gt: Path, dt: Path, cross: Sequence[str], emits: list[Emit], **options: Any) -> None:
    """Score one model's detections, without a grid."""
    from gridrank import coco

    groups = [[axis.strip() for axis in group.split(",")] for group in cross]
    _emit(coco.evaluate(gt, dt, cross=groups, **options), emits)


@click.command(epilog=examples("aggregate --manifest runs.csv --results 'evals/*.json'"))
@click.option(
    "--manifest", type=PATH, required=True, metavar="FILE", help="A row for each run's label."
)
@click.option(
    "--results",
    multiple=True,
    required=True,
    metavar="GLOB",
    help="Documents that gridrank eval wrote. May be repeated.",
)
@click.argument("more", nargs=-1, metavar="")  # what a shell makes of a glob without quotes
@click.option("--baseline", metavar="VALUE", help="Add each mean's ratio to this value's (rPC).")
@click.option(
    "--metric", multiple=True, metavar="NAME", help="A column. May be repeated.  [default: all]"
)
@emit_option(_FORMATS)
def aggregate(
    results: list[str], more: list[str], metric: list[str], emits: list[Emit], **rest: Any
) -> None:
    """Average the JSON files of several `eval` calls."""
    from gridrank import coco

    metrics = [name.strip() for names in metric for name in names.split(",")]
    _emit(coco.aggregate(results=[*results, *more], metrics=metrics, **rest), emits)


def _emit(result: "Summary | Aggregate", emits: Sequence[Emit]) -> None:
    for emit in emits:
        emit.write(result.to_json() if emit.format == "json" else printable(result.to_text()))
