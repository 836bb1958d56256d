"""What models bind and cost."""
