# For a class that is passed to fit, which has no file of settings and inherits no one's tuning.
name: ???
