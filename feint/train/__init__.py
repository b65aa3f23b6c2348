"""Finetuning with Lightning, here or on SLURM."""
