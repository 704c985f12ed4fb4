"""Decoding many items on several threads."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from fewlabel.data.items import Unreadable


def decode_many[Decoded](
    decode: Callable[[int], Decoded], rows: Sequence[int], failures: dict[int, str], size: int
) -> Iterator[dict[int, Decoded]]:
    """Those of `rows` that decode, up to `size` at a time. The rest go to `failures`."""

    def decode_rows(chunk: Sequence[int]) -> dict[int, Decoded]:
        decoded = {}
        for row in chunk:
            try:
                decoded[row] = decode(row)
            except Unreadable as error:
                failures[row] = str(error)
        return decoded

    chunks = [rows[start : start + size] for start in range(0, len(rows), size)]
    workers = min(os.cpu_count() or 1, 16)
    with ThreadPoolExecutor(workers) as pool:
        # A few chunks are decoded ahead of the caller, and no more, to bound the memory.
        ahead = deque(pool.submit(decode_rows, chunk) for chunk in chunks[:workers])
        for position in range(len(chunks)):
            decoded = ahead.popleft().result()
            if position + workers < len(chunks):
                ahead.append(pool.submit(decode_rows, chunks[position + workers]))
            if decoded:
                yield decoded
