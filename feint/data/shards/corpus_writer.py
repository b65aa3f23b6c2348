"""Adding a negative corpus to a dataset: text-only shards with the clips' keys, in their order."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from filelock import FileLock

from feint.data.shards.dataset import Dataset
from feint.data.shards.shard_writer import MANIFEST, ShardWriter
from feint.files import digest, write_json
from feint.records import Negative, Part


class CorpusWriter:
    """Writes one shard of negatives per clip shard. Jobs that share the work each call `finish`."""

    def __init__(self, dataset: Dataset, name: str, settings: Mapping[str, Any]) -> None:
        self.dataset, self.name, self.settings = dataset, name, settings
        digests = [digest([dataset.digest, settings])] * dataset.shard_count
        self._shards = ShardWriter(dataset.store.folder, f"negatives-{name}", digests)
        self.claimed = self._shards.claimed

    @property
    def complete(self) -> bool:
        self.dataset.reload()
        return self.name in self.dataset.corpora

    def pending(self, part: Part) -> list[int]:
        return [] if self.complete else self._shards.pending(part)

    def write(
        self,
        shard: int,
        negatives: Sequence[Sequence[Sequence[Negative]]],
        counts: Mapping[str, int],
        paraphrases: Sequence[Sequence[Sequence[str]]] = (),
    ) -> None:
        """Store `negatives[sample][caption]`. `counts`, such as of rejections, are summed in the manifest."""
        records = (
            {
                "video": sample.clip.video,
                "captions": sample.captions,
                "negatives": [[asdict(negative) for negative in listed] for listed in per_caption],
            }
            | ({"paraphrases": paraphrases[at]} if paraphrases and any(paraphrases[at]) else {})
            for at, (sample, per_caption) in enumerate(
                zip(self.dataset.samples(shard), negatives, strict=True)
            )
        )
        members = ({"negatives.json": json.dumps(record).encode()} for record in records)
        self._shards.write(shard, members, {"counts": dict(counts)})

    def finish(self) -> bool:
        """List the corpus in the manifest if all its shards are written, and say whether it is there."""
        with self._shards.receipts() as receipts:
            if receipts and not self.complete:
                counts: Counter[str] = Counter()
                for receipt in receipts:
                    counts.update(receipt["counts"])
                entry, manifest = {"settings": self.settings, "counts": dict(counts)}, self.dataset.manifest
                self._shards.publish(
                    receipts,
                    {},
                    lambda files: (
                        manifest | {"negatives": manifest["negatives"] | {self.name: entry | files}}
                    ),
                )
        return self.complete


def drop_corpus(dataset: Dataset, name: str) -> None:
    """Take a damaged corpus off the manifest, so that it is written again."""
    with FileLock(dataset.store.folder / ".lock"):
        dataset.reload()
        dataset.corpora.pop(name, None)
        write_json(dataset.store.folder / MANIFEST, dataset.manifest)
