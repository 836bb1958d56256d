"""One background proxy for each user, and the edits that point clients at it."""
