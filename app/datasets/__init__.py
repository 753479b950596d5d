"""Files to rows, and checks on them."""
