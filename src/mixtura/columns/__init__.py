"""What each column is, and which rows a fit learns from."""
