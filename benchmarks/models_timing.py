"""What the model benchmarks share: the clock, the count of useful work, and captions with negatives."""

import random
import statistics
import time

import torch

from feint.models.tokens import CLIP_VOCABULARY, Tokens

START, END = CLIP_VOCABULARY - 2, CLIP_VOCABULARY - 1


def interleaved(jobs, repeats, device="cpu", warmups=1):
    """Median seconds of each job, run in turns. On one CPU thread that is CPU time."""

    def clock():
        if device == "cpu":
            return time.process_time() if torch.get_num_threads() == 1 else time.perf_counter()
        torch.cuda.synchronize()
        return time.perf_counter()

    seconds = {name: [] for name in jobs}
    for _ in range(warmups + repeats):
        for name, job in jobs.items():
            started = clock()
            job()
            seconds[name].append(clock() - started)
    return {name: statistics.median(times[warmups:]) for name, times in seconds.items()}


def product_job(device="cpu", dtype=torch.float32):
    """Large square matrix products into a ready buffer, and their FLOPs."""
    side, count = (2048, 4) if device == "cpu" else (8192, 50)
    left, right, out = (torch.randn(side, side, device=device, dtype=dtype) for _ in range(3))
    return lambda: [torch.mm(left, right, out=out) for _ in range(count)], count * 2 * side**3


def video_flops(sizes, frames):
    """The products of one clip's forward pass in feint. Work that it avoids earns no credit."""
    tokens, width = 1 + (sizes.size // sizes.patch) ** 2, sizes.width
    stem = 2 * (tokens - 1) * 3 * sizes.patch**2 * width
    layer = 24 * tokens * width**2 + 4 * tokens**2 * width
    block = tokens * width * (2 * 27 + 4 * (width // 64))
    return frames * (stem + sizes.layers * layer + sizes.global_blocks * block)


def text_flops(sizes, tokens):
    prefixes, texts = len(tokens.origins), len(tokens.ids)
    return sizes.text_width**2 * ((24 * (sizes.text_layers - 1) + 4) * prefixes + 20 * texts)


def synthetic_tokens(captions, negatives=10, seed=0):
    """Random ids in captions of 6 to 20 words, whose negatives change one word in the first two thirds."""
    draw = random.Random(seed)
    rows = []
    for _ in range(captions):
        words = [draw.randrange(START) for _ in range(draw.randint(6, 20))]
        rows.append([START, *words, END])
        for _ in range(negatives):
            at = draw.randrange(1, 2 * len(words) // 3)
            rows.append([START, *words[:at], draw.randrange(START), *words[at + 1 :], END])
    return Tokens.from_rows(rows)
