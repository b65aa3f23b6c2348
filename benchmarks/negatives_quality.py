"""The default corpus against the unfiltered one, on clips of MSR-VTT's fold 1.

Usage: python benchmarks/negatives_quality.py captions.jsonl OUT

Selection was developed on fold 0, and these are the last 100 clips of fold 1.
Unfiltered negatives do not depend on other captions, so every fourth of those clips is enough for them.
"""

import json
import sys
from pathlib import Path

from feint.cli import main
from feint.config.negatives import NegativesConfig
from feint.data.shards.prepare import prepare
from feint.negatives.corpus import write_corpus

if __name__ == "__main__":
    source, out = map(Path, sys.argv[1:3])
    clips = [row for row in map(json.loads, source.read_text().splitlines()) if row["fold"] == 1][-100:]
    out.mkdir(exist_ok=True)
    for label, chosen, pairs in [("default", clips, 1000), ("unfiltered", clips[::4], 300)]:
        captions = out / f"{label}.jsonl"
        captions.write_text(
            "".join(
                json.dumps(clip) + "\n"
                for clip in ({"video": c["video"], "captions": c["captions"]} for c in chosen)
            )
        )
        dataset = prepare(captions, None, out / label)
        corpus = write_corpus(dataset, NegativesConfig(selection=label == "default"))
        options = [f"--corpus={corpus}", f"--pairs={pairs}", "--judged=100", f"--json={out / label}.json"]
        main(["audit", str(dataset), *options])
