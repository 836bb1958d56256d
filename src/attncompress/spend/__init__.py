"""Where the money went, from the usage that agents' own logs record."""
