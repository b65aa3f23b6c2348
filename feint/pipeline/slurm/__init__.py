"""A recipe as a chain of SLURM jobs."""
