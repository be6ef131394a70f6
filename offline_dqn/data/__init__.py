"""What learners sample: memories of frames, and the batches drawn from them."""
