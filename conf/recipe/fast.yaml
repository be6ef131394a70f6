# @package _global_
# Tuned for score per minute on a CPU. Its values are the defaults in each command's own file.
recipe: fast
