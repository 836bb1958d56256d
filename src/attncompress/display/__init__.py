"""What every page and terminal view shares: one style, and one way to write figures and names."""
