"""A library may be imported ahead only if none of the user's statements would have run first."""

import pytest

from gridrank.usercode.libraries import first_libraries
from gridrank.usercode.modules import find_code


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a/b.py": '"A model."\nimport os, numpy\nfrom torch import nn\nimport timm.data'}, 2),
        ({"a/b.py": "import torch\ntorch.hub.set_dir('.')\nimport timm"}, 1),
        ({"a/b.py": "import comet_ml\nimport torch"}, 0),
        ({"a/b.py": "import net\nimport timm", "net.py": "import torch\nimport a.b"}, 2),
        ({"a/b.py": "import setup\nimport torch", "setup.py": "print()"}, 0),
        ({"a/b.py": "import torch", "a/__init__.py": "print()"}, 0),
        ({"a/b.py": "from . import c\nimport torch", "a/c.py": "print()"}, 0),
        ({"a/b.py": "import torch", "timm.py": ""}, 0),
    ],
)
def test_only_leading_imports_count(tmp_path, files, expected):
    (tmp_path / "a").mkdir()
    for name, source in ({"a/__init__.py": ""} | files).items():
        (tmp_path / name).write_text(source)
    code = find_code({"_target_": "a.b.Model"}, tmp_path)
    assert first_libraries(code, ["a.b.Model"]) == ["torch", "timm"][:expected]
