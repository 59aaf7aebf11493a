"""The loop that tiles.py compares with: two processes, each of which takes whole checkpoints."""

import hashlib
import json
import multiprocessing
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn

BATCH = 8


def small_cnn(classes):
    return nn.Sequential(
        *(nn.Conv2d(3, 16, 3, stride=2), nn.ReLU(), nn.Conv2d(16, 32, 3, stride=2), nn.ReLU()),
        *(nn.Conv2d(32, 64, 3, stride=2), nn.ReLU(), nn.AdaptiveMaxPool2d(1), nn.Flatten()),
        nn.Linear(64, classes),
    )


def corrupted(path, name, severity):
    """With the seeds that gridrank uses, so that both sides see the same pixels."""
    import imagecorruptions

    image = np.array(Image.open(path).convert("RGB"))
    if name == "clean":
        return image
    sample, target = f"{path.parent.name}/{path.name}", "gridrank.predict.transforms.corrupt"
    text = json.dumps([sample, target, {"name": name, "severity": severity}], separators=",:")
    np.random.seed(seed := int(hashlib.sha256(text.encode()).hexdigest()[:8], 16))
    own_seed = {"seed": int(np.random.default_rng(seed).integers(2**31))}
    settings = own_seed if name in ("impulse_noise", "glass_blur") else {}
    return imagecorruptions.corrupt(image, corruption_name=name, severity=severity, **settings)


def log_losses(checkpoint, paths, severity):
    import imagecorruptions
    from torchvision import transforms

    torch.set_num_threads(1)
    labels = torch.tensor([int(path.parent.name) for path in paths])
    model = small_cnn(int(labels.max()) + 1).eval()
    model.load_state_dict(torch.load(checkpoint))
    steps = [transforms.Resize(72), transforms.CenterCrop(64), transforms.ToTensor()]
    prepare, losses = transforms.Compose([transforms.ToPILImage(), *steps]), {}
    for name in ("clean", *imagecorruptions.get_corruption_names()):
        logits = []
        for start in range(0, len(paths), BATCH):
            batch = [prepare(corrupted(p, name, severity)) for p in paths[start : start + BATCH]]
            with torch.inference_mode():
                logits.append(model(torch.stack(batch)))
        losses[name] = nn.functional.cross_entropy(torch.cat(logits), labels).item()
    return checkpoint.stem, losses


if __name__ == "__main__":
    folder, severity = Path(sys.argv[1]), int(sys.argv[2])
    images = sorted(folder.glob("images/*/*.jpg"))
    jobs = [(path, images, severity) for path in sorted(folder.glob("checkpoints/*.pt"))]
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print(json.dumps(dict(pool.starmap(log_losses, jobs, chunksize=1))))
