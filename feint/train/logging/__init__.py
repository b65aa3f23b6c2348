"""What training reports: losses, scores and throughput."""
