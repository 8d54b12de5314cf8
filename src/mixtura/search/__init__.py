"""Starts, the race between candidates, and the choice among them."""
