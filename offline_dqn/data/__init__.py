"""Episodes, the dataset file, and the replay memory that learners sample."""
