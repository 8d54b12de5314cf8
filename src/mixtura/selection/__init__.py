"""Choosing among partitions: evidence, weights, a decision, and a model that predicts it."""
