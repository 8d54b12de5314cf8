"""The `ordinal` family: levels in an order, and items that share a trait."""
