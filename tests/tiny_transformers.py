"""Tiny models of transformers with random weights, and two images for them."""

import numpy as np
import torch
import transformers as hf

NAMES = {0: "road", 1: "car", 2: "sky"}
BLOCKS = np.random.default_rng(0).integers(0, 256, (2, 5, 8, 3), dtype=np.uint8)
IMAGES = list(BLOCKS.repeat(10, axis=1).repeat(10, axis=2))
SQUARE = {"height": 64, "width": 64}
VIT = {"hidden_size": 8, "num_attention_heads": 1, "image_size": 32, "patch_size": 8}


def backbone():
    stages = [f"stage{number}" for number in (1, 2, 3, 4)]
    sizes = {"embedding_size": 8, "hidden_sizes": [8] * 4, "depths": [1] * 4}
    return hf.ResNetConfig(**sizes, layer_type="basic", out_features=stages)


def segformer(names=NAMES, **settings):
    sizes = {"depths": [1] * 4, "hidden_sizes": [8] * 4, "num_attention_heads": [1] * 4}
    config = hf.SegformerConfig(**sizes, sr_ratios=[1] * 4, decoder_hidden_size=8, id2label=names)
    processor = hf.SegformerImageProcessorPil(size=SQUARE, **settings)
    return hf.SegformerForSemanticSegmentation(config), processor


def mask2former(**settings):
    sizes = dict.fromkeys(["feature_size", "mask_feature_size", "hidden_dim"], 32)
    sizes |= {"encoder_feedforward_dim": 8, "dim_feedforward": 8, "num_attention_heads": 1}
    sizes |= {"encoder_layers": 1, "decoder_layers": 2, "num_queries": 6}
    config = hf.Mask2FormerConfig(backbone_config=backbone(), **sizes, id2label=NAMES)
    processor = hf.Mask2FormerImageProcessorPil(size=SQUARE, **settings)
    return hf.Mask2FormerForUniversalSegmentation(config), processor


def saved(folder, make, seed=0, **settings):
    """With large weights, and the right seed, its classes vary over an image."""
    torch.manual_seed(seed)
    model, processor = make(**settings)
    for weight in (found for found in model.parameters() if found.ndim > 1):
        torch.nn.init.kaiming_normal_(weight)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model.eval().requires_grad_(False), processor
