"""Job specs, states, results and errors: plain typed values."""
