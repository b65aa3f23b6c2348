"""The model families behind `VideoTextEncoder`."""
