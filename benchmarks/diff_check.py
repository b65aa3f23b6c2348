"""A vision-language model's answers to all of `feint diff`'s built-in comparisons.

python benchmarks/diff_check.py MODEL [ENDPOINT]
"""

import sys

from feint.config.negatives import ChatConfig
from feint.tools.diff.asking import ask
from feint.tools.diff.known_answers import ACTION, questions
from feint.tools.diff.vision_chat import VisionChat

if __name__ == "__main__":
    chat = VisionChat(sys.argv[1], ChatConfig(endpoint=sys.argv[2] if sys.argv[2:] else None))
    asked = list(questions())
    opinions = ask(chat, ACTION, asked, forced=False)
    for (statement, *_), opinion in zip(asked, opinions, strict=True):
        shares = [f"{share:.2f}" for share in opinion.orders or ()]
        print(f"{statement:<40}", *shares, opinion.problem)
    print(f"{sum(one.prediction(forced=False) == 'a' for one in opinions)} of {len(asked)} right")
