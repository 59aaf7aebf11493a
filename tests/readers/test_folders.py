import pytest

from gridrank.errors import InputError
from gridrank.readers.folders import files_under, list_files

FILES = [
    "day/images/1_rgb.jpg",
    "day/labels/1.png",
    "day/labels/far/2.png",
    "dusk/images/1_rgb.jpg",
    "dusk/labels/1.png",
]


@pytest.fixture
def root(tmp_path):
    """The folder's own name looks like a pattern."""
    root = tmp_path / "[2024] café *"
    for name in [*FILES, ".cache/labels/1.png", "day/labels/Thumbs.db", "day/labels/._1.png"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


@pytest.mark.parametrize(
    ("location", "names"),
    [
        ("", {name: name for name in FILES}),
        ("*/labels", {"day/1.png": FILES[1], "day/far/2.png": FILES[2], "dusk/1.png": FILES[4]}),
        ("d[u]s?/labels/*.png", {"dusk/1.png": FILES[4]}),
        ("*/images/*_rgb.jpg", {"day/1.jpg": FILES[0], "dusk/1.jpg": FILES[3]}),
        ("day/images/*", {"1_rgb.jpg": FILES[0]}),
        ("day/**/*.png", {"labels/1.png": FILES[1], "labels/far/2.png": FILES[2]}),
        ("*/labels/1.png", {"day.png": FILES[1], "dusk.png": FILES[4]}),
        ("day/labels/1.png", {"1.png": FILES[1]}),
        ("dusk/**", {"images/1_rgb.jpg": FILES[3], "labels/1.png": FILES[4]}),
    ],
)
def test_names_leave_out_the_fixed_parts_of_a_glob(root, location, names):
    found = files_under(root / location)
    assert list(found.items()) == [(name, root / path) for name, path in names.items()]


def test_brackets_are_a_set_even_beside_a_file_that_has_them_in_its_name(tmp_path):
    for name in ("a1_x.png", "a2_x.png", "a[12]_y.png"):
        (tmp_path / name).touch()
    assert list(files_under(tmp_path / "a[12]_*.png")) == ["a1_x.png", "a2_x.png"]


def test_a_location_without_files_is_an_error_unless_it_is_a_folder(root):
    for location in ("night", "*/depth", "day/labels/1.png/x"):
        with pytest.raises(InputError, match="no file matches"):
            files_under(root / location)
    (root / "night").mkdir()
    assert files_under(root / "night") == {}


def test_links_are_followed_but_not_in_circles(root):
    (root / "day" / "up").symlink_to(root)
    (root / "day" / "other").symlink_to(root / "dusk")
    (root / "dusk" / "other").symlink_to(root / "day")
    assert list_files(root / "day") == [
        "images/1_rgb.jpg",
        "labels/1.png",
        "labels/far/2.png",
        "other/images/1_rgb.jpg",
        "other/labels/1.png",
    ]
