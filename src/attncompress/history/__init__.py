"""One view of a conversation, whatever its wire format: its turns, its tool calls and what each call is for."""
