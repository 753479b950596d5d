"""The `casebook` command, which wires the parts together."""
