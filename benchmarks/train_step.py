"""One training step of InternVideo1 with ten negatives a caption: upstream, modern and feint.

python -m benchmarks.train_step                  B/16, 8 frames, on one CPU thread
python -m benchmarks.train_step --device cuda    L/14, 12 frames, 8 clips

Weights, frames and token ids are random, so it needs no hub and no data. All three start from the
same weights, train the tensors that upstream trains and use the same loss, which is printed.
On a GPU a real run follows, for the share of time that it waits for data.
"""

import argparse
from functools import partial

import torch
from torch import nn
from torch.nn import functional

from benchmarks.models_timing import interleaved, product_job, synthetic_tokens, text_flops, video_flops
from benchmarks.train_loop import logged_figures
from benchmarks.upstream import BertAdam, plain_copy
from feint.config.train import TrainConfig
from feint.models.backbones.internvideo import L14, Sizes
from feint.models.backbones.scratch import random_internvideo
from feint.process import keep_freed_memory
from feint.train.objectives import Embeddings, SoftLabels
from feint.train.optimizer import MAX_GRADIENT_NORM
from feint.train.trainable import MAX_LOG_SCALE

CANDIDATES, RATE = 11, 4e-6
H100_BF16_FLOPS = 989e12


def loss_of(video, text, log_scale):
    clips, device = len(video), video.device
    similarity = torch.linspace(1, 0.7, CANDIDATES, device=device).expand(clips, 1, -1)
    batch = Embeddings(
        functional.normalize(video.float(), dim=-1),
        functional.normalize(text.float(), dim=-1).view(clips, 1, CANDIDATES, -1),
        torch.ones_like(similarity, dtype=torch.bool),
        similarity,
        torch.arange(clips, device=device)[:, None],
        log_scale.exp(),
    )
    return sum(SoftLabels(TrainConfig())(batch).values())


def step_of(model, embed, log_scale, optimizer, losses, bf16):
    def step(frames):
        with torch.autocast("cuda", torch.bfloat16, enabled=bf16):
            video, text = embed(frames)
        loss = loss_of(video, text, log_scale)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), MAX_GRADIENT_NORM)
        optimizer.step()
        optimizer.zero_grad()
        log_scale.data.clamp_(max=MAX_LOG_SCALE)
        losses.append(loss.item() if isinstance(optimizer, BertAdam) else loss.detach())

    return step


def fused_adamw(model):
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    return torch.optim.AdamW(trained, RATE, betas=(0.9, 0.98), eps=1e-6, weight_decay=0.2, fused=True)


def make_step(name, sizes, frames, tokens, losses, arguments):
    model, on_gpu = random_internvideo(sizes, frames.shape[1]), frames.is_cuda
    if name == "feint":
        model.to(frames.device).train().freeze(sizes.layers, sizes.text_layers)
        model.checkpoint_activations(arguments.checkpoint)
        for layer in [*model.video.layers, *model.video.head.blocks] if arguments.compile else ():
            layer.compile()

        def embed(frames):
            return model.embed_frames(frames), model.embed_tokens(tokens)

        return step_of(model, embed, model.log_scale, fused_adamw(model), losses, on_gpu)

    modern = name == "modern"
    plain = plain_copy(model, modern).to(frames.device).freeze_as_upstream()
    ids = tokens.ids if modern else functional.pad(tokens.ids, (0, sizes.context - tokens.ids.shape[1]))

    def embed_plainly(frames):
        return plain.embed_frames(frames), plain.embed_ids(ids)

    optimizer = fused_adamw(plain) if modern else BertAdam(plain, RATE)
    return step_of(plain, embed_plainly, plain.logit_scale, optimizer, losses, on_gpu and modern)


def main(arguments):
    device, on_gpu = arguments.device, arguments.device == "cuda"
    sizes, count = (L14, 12) if on_gpu else (Sizes(), 8)
    # Upstream takes 32 clips to a GPU; without its checkpointing their activations would not fit in 80 GB.
    clips = arguments.clips or (8 if on_gpu else 2)
    torch.set_float32_matmul_precision("high" if on_gpu else "highest")  # upstream's PyTorch had TF32 on
    if not on_gpu:
        torch.set_num_threads(arguments.threads)
    torch.manual_seed(0)
    frames = torch.randn(clips, count, 3, sizes.size, sizes.size, device=device)
    tokens = synthetic_tokens(clips, CANDIDATES - 1).to(device)
    losses = {name: [] for name in arguments.steps}
    products, product_flops = product_job(device, torch.bfloat16 if on_gpu else torch.float32)
    seconds, rates = {}, {}
    for name in sorted(losses, key=lambda name: name == "feint"):
        if name == "feint" or arguments.same_allocator:
            keep_freed_memory()  # as the `feint` command does; it cannot be undone, so feint comes last
        step = make_step(name, sizes, frames, tokens, losses[name], arguments)
        jobs = {name: partial(step, frames), "products": products}
        taken = interleaved(jobs, arguments.repeats or (10 if on_gpu else 3), device, 3 if on_gpu else 1)
        seconds[name], rates[name] = taken[name], product_flops / taken["products"]
        del step, jobs
    useful = 3 * (clips * video_flops(sizes, count) + text_flops(sizes, tokens))
    print(f"{clips} clips of {count} frames, {len(tokens.ids)} texts")
    for name, taken in seconds.items():
        speed = f", {seconds['upstream'] / taken:.2f}x upstream" if "upstream" in seconds else ""
        peak = f", {useful / taken / H100_BF16_FLOPS:.0%} of an H100's bf16 peak" if on_gpu else ""
        print(
            f"{name}: {taken:.2f} s{speed}, {useful / taken / rates[name]:.1%} of the "
            f"{rates[name] / 1e9:,.0f} GFLOP/s of the products between its steps{peak}; "
            f"first loss {float(losses[name][0]):.4f}"
        )
    if on_gpu:
        torch.cuda.empty_cache()
        settings = {"compile": arguments.compile, "checkpoint_activations": arguments.checkpoint}
        figures = logged_figures(sizes, count, clips, **settings)
        print("feint train:", ", ".join(f"{name} {value:.3g}" for name, value in figures.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--clips", type=int)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int)
    parser.add_argument("--steps", nargs="+", default=["upstream", "modern", "feint"])
    parser.add_argument("--compile", action="store_true", help="compile feint's vision layers")
    parser.add_argument("--checkpoint", action="store_true", help="checkpoint feint's layers")
    parser.add_argument("--same-allocator", action="store_true", help="give the baselines feint's setting")
    main(parser.parse_args())
