"""Seconds to list a large folder, and to match a label file to it.

python benchmarks/listing.py [--files 300000]
"""

import argparse
import tempfile
import time
from pathlib import Path

from fewlabel.data.sources import read


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=300_000)
    count = parser.parse_args().files
    with tempfile.TemporaryDirectory() as name:
        data, labels = Path(name, "data"), Path(name, "labels.csv")
        for number in range(count):
            if not number % 1000:
                (folder := data / "unlabeled" / str(number)).mkdir(parents=True)
            (folder / f"{number}.jpg").write_text(str(number))
        labels.write_text("id,label\n" + "".join(f"{number},c{number % 10}\n" for number in range(count)))
        jobs = {
            "listing": lambda: read(data),
            "listing and hashing": lambda: read(data).hashed(),
            "listing with a label for each file": lambda: read(data, label_files=labels),
        }
        for title, job in jobs.items():
            began = time.perf_counter()
            print(f"{title}: {len(job()):,} files in {time.perf_counter() - began:.1f} s")


if __name__ == "__main__":
    main()
