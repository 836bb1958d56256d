"""What was spent and saved."""
