"""Columns whose means depend on time or on other columns, over one or several rows a unit."""
