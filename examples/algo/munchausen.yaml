name: munchausen
source: munchausen.py:Munchausen  # relative to this file
temperature: 0.03
scale: 0.9
