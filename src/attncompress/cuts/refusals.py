"""The write guard's refusals. The guard words them, and the counts find them again in the agent's next request."""

import re

NOT_IN_FILE = "is not part of any file"
FOLDED_AWAY = "is no longer in your context, and replacing the file could lose some of it."
PARTLY_SEEN = "and replacing the file would lose them."

REFUSAL = re.compile("|".join(map(re.escape, (NOT_IN_FILE, FOLDED_AWAY, PARTLY_SEEN))))
