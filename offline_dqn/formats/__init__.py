"""One reader for each foreign format, and the Minari export."""
