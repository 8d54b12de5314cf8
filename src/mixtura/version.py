"""The version of mixtura."""

__version__ = "0.3.0"
