import json
import signal
import time
import zipfile

import pytest

from gridrank.api.watch import is_whole
from toy import Toy, until


def ranked(toy):
    board = toy.store / "leaderboards/toy@1.json"
    return [e["label"] for e in json.loads(board.read_text())["entries"]] if board.exists() else []


@pytest.mark.long
def test_checkpoints_are_evaluated_once_each_and_only_when_written(tmp_path):
    toy = Toy(tmp_path, {}, settle_seconds=1.5)
    with toy.started("--watch") as driver:
        toy.checkpoint("epoch_1", 2, 2)
        until(lambda: ranked(toy) == ["epoch_1"])
        with open(toy.folder / "checkpoints/epoch_2.json", "w") as file:
            for character in json.dumps({"name": "epoch_2", "day": 4, "night": 4}):
                print(character, end="", file=file, flush=True)
                time.sleep(0.07)
        until(lambda: ranked(toy) == ["epoch_2", "epoch_1"])
        driver.send_signal(signal.SIGINT)
        assert driver.wait(30) == 130
    assert set(toy.predicted().values()) == {1}
    assert "failed" not in (toy.folder / "driver.log").read_text()


def test_formats_that_know_their_length_are_not_taken_half_written(tmp_path):
    archive, tensors = tmp_path / "a.pt", tmp_path / "a.safetensors"
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("data.pkl", "x" * 100)
    header = json.dumps({"w": {"dtype": "U8", "shape": [64], "data_offsets": [0, 64]}}).encode()
    tensors.write_bytes(len(header).to_bytes(8, "little") + header + bytes(64))
    for path in (archive, tensors):
        whole = path.read_bytes()
        assert is_whole(path)
        for length in (0, 5, 20, len(whole) - 30):
            path.write_bytes(whole[:length])
            assert not is_whole(path)
