import tracemalloc

from hypothesis import given
from hypothesis import strategies as st

from benchmarks.cluster_scale import simulate
from feint.config.data import DataConfig
from feint.data.sampler import Sampler, share
from feint.data.shards.dataset import Dataset
from feint.data.splits import split_clips
from feint.train.data.batches import chunk_count


@given(st.integers(1, 64), st.integers(0, 200), st.integers(1, 16))
def test_every_rank_can_fill_the_same_number_of_chunks(ranks, more_clips, chunk_size):
    clips = ranks + more_clips
    sizes = [len(range(clips)[share(clips, rank, ranks)]) for rank in range(ranks)]
    chunks = chunk_count(clips, ranks, chunk_size)
    assert sum(sizes) == clips and 1 <= chunks <= min(sizes)
    assert max(sizes) <= chunks * max(2, chunk_size)


def test_starting_takes_a_few_dozen_bytes_a_sample(tmp_path):
    simulate(tmp_path, 200_000)
    tracemalloc.start()
    dataset = Dataset(tmp_path)
    splits = split_clips(dataset.index(), DataConfig(), {}, None)
    batch = Sampler(splits.train, dataset.shard_starts, 1024, window=64, seed=0).batch(10**9)[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(set(batch)) == 1024
    assert peak < 100 * len(dataset)
