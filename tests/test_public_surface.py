"""What users may rely on from one release to the next."""

from public_surface import surface
from support import ROOT


def test_every_flag_config_key_and_signature_is_as_released():
    """To add one on purpose, write the file again as public_surface.py says."""
    assert surface() == (ROOT / "tests/public_surface.txt").read_text().splitlines()
