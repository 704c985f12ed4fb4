"""Items per second from files to embeddings, beside a plain timm or sentence-transformers loop, and what it costs in
accuracy. The cache is a fresh one, and loading the model is not timed.

python benchmarks/encoder_speed.py DATA [--items 600] [--encoder NAME]    # texts need sentence-transformers
"""

import argparse
import io
import os
import tempfile
import time

import numpy as np
import torch
from PIL import Image
from splits import draw_labels

from fewlabel.bench.yardstick.peers import logistic
from fewlabel.common.config import Pretrained
from fewlabel.common.progress import Reporter
from fewlabel.data.sources import read
from fewlabel.device import keep_freed_memory
from fewlabel.models.kinds import find_adapter
from fewlabel.models.scaling import FeatureScale


def plain_images(name):
    import timm

    model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0, img_size=224).eval()
    config = timm.data.resolve_model_data_config(model) | {"input_size": (3, 224, 224)}
    transform = timm.data.create_transform(**config)

    @torch.inference_mode()
    def embed(sources):
        opened = (Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) for source in sources)
        batches = torch.stack([transform(image.convert("RGB")) for image in opened]).split(32)
        return torch.cat([model(batch) for batch in batches])

    return embed


def plain_texts(name):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(name, device="cpu")
    return lambda texts: model.encode(texts, convert_to_tensor=True).clone()


def few_label_accuracy(vectors, truth):
    """Logistic regression on 4 labels per class, over 30 draws."""
    scores = []
    for given in (draw_labels(truth, draw) for draw in range(30)):
        points = FeatureScale(vectors.shape[1]).fit(vectors, torch.from_numpy(given))(vectors).numpy()
        scores.append((logistic(points, given) == truth)[given < 0].mean())
    return 100 * np.mean(scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--items", type=int, default=600)
    parser.add_argument("--encoder")
    parser.add_argument("--precisions", nargs="+", default=["auto"])
    arguments = parser.parse_args()
    items = read(arguments.data)
    classes = items.classes[:10]
    kept = [row for row in np.random.default_rng(0).permutation(len(items)) if items.labels[row] in classes]
    items = items.take(kept[: arguments.items])
    truth = items.class_numbers(items.classes)

    def measure(title, embed):
        embed(items.take([0]))
        began = time.perf_counter()
        vectors = embed(items)
        rate = len(items) / (time.perf_counter() - began)
        print(f"{title}: {rate:.1f} items/s, accuracy {few_label_accuracy(vectors, truth):.1f}", flush=True)

    name = find_adapter(items, Pretrained(encoder=arguments.encoder)).name
    plain = (plain_images if items.kind == "images" else plain_texts)(name)
    measure("plain loop", lambda part: plain(part.content))
    keep_freed_memory()
    for precision in arguments.precisions:
        with tempfile.TemporaryDirectory() as os.environ["FEWLABEL_CACHE"]:
            adapter = find_adapter(items, Pretrained(encoder=name, encoder_precision=precision))
            measure(f"fewlabel, {adapter.precision}", lambda part, ours=adapter: ours.vectors(part, Reporter())[1])


if __name__ == "__main__":
    main()
