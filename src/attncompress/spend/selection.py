"""Which requests `spend` counts."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path, PureWindowsPath

_DURATION = re.compile(r"(\d{1,4})([hdw])")
_HOURS_IN = {"h": 1, "d": 24, "w": 7 * 24}


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The user's filters. A request counts if it passes all that are set."""

    since: float | None = None
    """The first moment that counts, in seconds since the epoch."""
    until: float | None = None
    """The first moment that no longer counts, in seconds since the epoch."""
    project: str | None = None
    """A folder's name or its whole path. The folders inside it count too."""
    session: str | None = None
    """A session's id, or the start of it."""

    def has_time(self, time: float | None) -> bool:
        """Whether a request of this time counts. One with no time counts only if no period is set."""
        if time is None:
            return self.since is None and self.until is None
        if self.since is not None and time < self.since:
            return False
        return self.until is None or time < self.until

    def has_session(self, session: str) -> bool:
        return self.session is None or session.startswith(self.session)

    def has_project(self, project: str) -> bool:
        if self.project is None:
            return True
        # A log may come from another system, and Windows' rules take both kinds of slash.
        folder = PureWindowsPath(project)
        if self.project in folder.parts or folder.is_relative_to(self.project):
            return True
        return folder.is_relative_to(Path(self.project).resolve())


def parse_moment(text: str, *, now: datetime, end_of_day: bool = False) -> float:
    """Seconds since the epoch for a local day such as `2026-12-01`, or for a time ago such as `12h`, `7d` or `2w`.

    Raises `ValueError` for any other text.
    """
    duration = _DURATION.fullmatch(text)
    try:
        if duration:
            return (now - timedelta(hours=int(duration[1]) * _HOURS_IN[duration[2]])).timestamp()
        day = datetime.strptime(text, "%Y-%m-%d")
        if end_of_day:
            day += timedelta(days=1)
        return day.timestamp()
    except (OverflowError, OSError) as error:
        raise ValueError(text) from error
