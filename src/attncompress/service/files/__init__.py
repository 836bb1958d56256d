"""Edit the clients' files, and take the edits out again."""
