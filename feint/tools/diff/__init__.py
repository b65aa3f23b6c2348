"""How two performances of one action differ: VidDiff, with motion measured where it can be."""
