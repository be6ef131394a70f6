# @package _global_
dataset: pong-quickstart-v0
