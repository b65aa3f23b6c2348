"""Motion as an explicit input: optical flow, and classifiers of trimmed clips."""
