"""How an agent gets cut text back."""
