"""Plans an optimization: divides its rows, and estimates what it costs."""
