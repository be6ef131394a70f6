# Another name for local: under joblib itself, one killed job would end the whole sweep.
defaults:
  - local
