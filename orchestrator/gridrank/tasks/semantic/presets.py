"""The classes of well-known data sets, and how their label files number and colour them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gridrank.errors import InputError, suggest

VOID = 255


@dataclass(frozen=True)
class Preset:
    name: str
    classes: Sequence[str]
    label_ids: Mapping[int, int | None] | None = None
    """The class of each value in the published files, if that is not the value itself."""
    colours: Mapping[int, int | None] | None = None
    has_background: bool = False


def _names(text: str) -> list[str]:
    return [name.replace("_", " ") for name in text.split()]


def _voc_colour(value: int) -> int:
    """VOC deals a value's bits out to red, green and blue in turn, from their highest bit down."""
    return sum((value >> bit & 1) << (23 - 8 * (bit % 3) - bit // 3) for bit in range(8))


# The name, label id and colour of each train id.
_CITYSCAPES = (
    ("road", 7, 0x804080),
    ("sidewalk", 8, 0xF423E8),
    ("building", 11, 0x464646),
    ("wall", 12, 0x66669C),
    ("fence", 13, 0xBE9999),
    ("pole", 17, 0x999999),
    ("traffic light", 19, 0xFAAA1E),
    ("traffic sign", 20, 0xDCDC00),
    ("vegetation", 21, 0x6B8E23),
    ("terrain", 22, 0x98FB98),
    ("sky", 23, 0x4682B4),
    ("person", 24, 0xDC143C),
    ("rider", 25, 0xFF0000),
    ("car", 26, 0x00008E),
    ("truck", 27, 0x000046),
    ("bus", 28, 0x003C64),
    ("train", 31, 0x005064),
    ("motorcycle", 32, 0x0000E6),
    ("bicycle", 33, 0x770B20),
)
_ADE20K = """
    wall building sky floor tree ceiling road bed windowpane grass cabinet sidewalk person earth
    door table mountain plant curtain chair car water painting sofa shelf house sea mirror rug field
    armchair seat fence desk rock wardrobe lamp bathtub railing cushion base box column signboard
    chest_of_drawers counter sand sink skyscraper fireplace refrigerator grandstand path stairs
    runway case pool_table pillow screen_door stairway river bridge bookcase blind coffee_table
    toilet flower book hill bench countertop stove palm kitchen_island computer swivel_chair boat
    bar arcade_machine hovel bus towel light truck tower chandelier awning streetlight booth
    television_receiver airplane dirt_track apparel pole land bannister escalator ottoman bottle
    buffet poster stage van ship fountain conveyer_belt canopy washer plaything swimming_pool stool
    barrel basket waterfall tent bag minibike cradle oven ball food step tank trade_name microwave
    pot animal bicycle lake dishwasher screen blanket sculpture hood sconce vase traffic_light tray
    ashcan fan pier crt_screen plate monitor bulletin_board shower radiator glass clock flag
"""
_VOC = """
    background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse
    motorbike person pottedplant sheep sofa train tvmonitor
"""

CITYSCAPES = Preset(
    "cityscapes",
    [name for name, _, _ in _CITYSCAPES],
    dict.fromkeys(range(34)) | {label: n for n, (_, label, _) in enumerate(_CITYSCAPES)},
    {0: None} | {colour: n for n, (_, _, colour) in enumerate(_CITYSCAPES)},
)
ADE20K = Preset("ade20k", _names(_ADE20K), {0: None} | {n + 1: n for n in range(150)})
VOC = Preset(
    "voc",
    _names(_VOC),
    colours={_voc_colour(VOID): None} | {_voc_colour(n): n for n in range(21)},
    has_background=True,
)


def preset_named(name: str) -> Preset:
    presets = {preset.name: preset for preset in (CITYSCAPES, ADE20K, VOC)}
    if name.lower() not in presets:
        raise InputError(f"The task semantic has no format {name!r}. {suggest(name, presets)}")
    return presets[name.lower()]
