"""The learner, and the online and offline loops around it."""
