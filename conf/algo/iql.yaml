# The Procgen values of facebookresearch/gen_dgrl.
name: iql
expectile: 0.8
inverse_temperature: 3.0  # for each unit of discounted clipped return
max_weight: 100.0
