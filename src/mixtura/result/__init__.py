"""What a fit leaves, and how it is stored."""
