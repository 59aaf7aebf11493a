"""What was downloaded from the Hub, whole or through a filter, serves without a network."""

import pytest

from gridrank.errors import InputError
from gridrank.models import hub
from support import need, unavailable

need("huggingface_hub")

from huggingface_hub import constants, snapshot_download  # noqa: E402

REPO = "timm/resnet18.a1_in1k"


def test_a_filtered_download_works_offline_once_it_has_weights(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))

    def download(pattern):
        try:
            return snapshot_download(REPO, allow_patterns=[pattern])
        except Exception as error:
            unavailable(f"needs the Hub: {error}")

    def offline(ending=""):
        with monkeypatch.context() as patch:
            patch.setattr(constants, "HF_HUB_OFFLINE", True)
            return str(hub.fetch(hub.pin(f"hf://{REPO}{ending}")[0]))

    snapshot = download("config.json")
    assert offline(":config.json") == f"{snapshot}/config.json"
    with pytest.raises(InputError, match=r"model\.safetensors.*without HF_HUB_OFFLINE"):
        offline()
    download("*.safetensors")
    assert offline() == offline(f"@{snapshot[-40:]}") == snapshot
    assert "only what is downloaded" not in caplog.text
    (tmp_path / snapshot / "config.json").unlink()
    assert offline() == snapshot
    assert "missing (config.json)" in caplog.text
