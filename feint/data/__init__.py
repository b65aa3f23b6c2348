"""Annotations, video decoding, shards and sampling."""
