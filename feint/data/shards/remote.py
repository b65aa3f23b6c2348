"""Files behind fsspec URLs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any
from urllib.parse import urlsplit

from feint.errors import InputError

SILENCE_SECONDS = 60


def file_system(url: str) -> tuple[Any, str]:
    """The file system and the path in it. Ask anew in each process: a connection does not survive a fork."""
    import fsspec

    parts, options = urlsplit(url), {}
    if parts.password or "=" in parts.query:  # URLs are written to recipes and messages
        raise InputError(
            f"A {parts.scheme} URL must hold no password or query. "
            "Give credentials through the environment or fsspec's configuration."
        )
    if parts.scheme in ("http", "https"):
        import aiohttp

        # The default limits a whole download to five minutes, which a large shard may need.
        timeout = aiohttp.ClientTimeout(sock_connect=SILENCE_SECONDS, sock_read=SILENCE_SECONDS)
        configured = fsspec.config.conf.get(parts.scheme, {}).get("client_kwargs", {})
        options = {"client_kwargs": {"timeout": timeout, **configured}, "block_size": 0}
    with explained(url):
        return fsspec.url_to_fs(url, **options)


@contextmanager
def explained(url: str) -> Iterator[None]:
    """Each backend raises its own client's errors."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = error.__cause__ or error
        raise InputError(f"Cannot read {url}: {type(cause).__name__}: {str(cause).rstrip('.')}.") from error


@contextmanager
def streamed(url: str) -> Iterator[IO[bytes]]:
    """The file, to be read once from start to end."""
    system, path = file_system(url)
    with explained(url):
        file = system.open(path, "rb")
    with file:
        yield file
