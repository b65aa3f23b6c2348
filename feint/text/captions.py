"""When two captions are the same."""

import unicodedata


def caption_key(caption: str) -> str:
    """A caption without what varies between typists: letter case, spacing and the closing punctuation."""
    return " ".join(unicodedata.normalize("NFKC", caption).casefold().split()).rstrip(".!。 ")
