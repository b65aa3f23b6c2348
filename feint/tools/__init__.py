"""Tools that share feint's parts: segment, temporal, motion and diff."""
