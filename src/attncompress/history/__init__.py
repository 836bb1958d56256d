"""The vocabulary: one view of a history, whatever its wire format."""
