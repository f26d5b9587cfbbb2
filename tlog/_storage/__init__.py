"""What a log, or a mirror of one, keeps on disk."""
