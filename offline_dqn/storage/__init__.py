"""Our own files: datasets, action logs and the catalogue."""
