"""Find the session that the user means: by its id, by the id of one of its outputs, or by the folder that it ran in."""

from collections.abc import Iterable
from pathlib import Path

from attncompress.display.words import visible
from attncompress.errors import UnknownIdError
from attncompress.stats.edits import KIND, edits_in
from attncompress.stats.names import folder_key
from attncompress.stats.summary import AGEING, Session, Summary
from attncompress.store.base import Tally

MOST_NAMED = 3
"""The most sessions that an error suggests."""


class Sessions:
    """The sessions in some tallies, the latest first. One that has run both in shadow and for real is here twice."""

    def __init__(self, tallies: Iterable[Tally]) -> None:
        tallies = list(tallies)
        found = [session for shadow in (False, True) for session in Summary(tallies, shadow=shadow).sessions.values()]
        self._sessions = sorted(found, key=lambda session: (session.last_began, max(session.times)), reverse=True)
        if not found:
            raise UnknownIdError(
                "the store has no session. Start an agent with `attncompress wrap` or after `enable`, or name another "
                f"store with --store. {AGEING}"
            )

    def latest_in(self, folder: Path) -> Session:
        """The session that was last started or resumed in this folder, or else in the nearest one above it."""
        for place in (folder, *folder.parents):
            key = folder_key(str(place))
            for session in self._sessions:
                if key in session.folders:
                    return session
        # An earlier release kept only the folder's name.
        for session in self._sessions:
            if not session.folders and folder.name in session.names.by_kind["project"]:
                return session
        raise UnknownIdError(f"no session has run in this folder. Name one, such as {_named(self._sessions)}")

    def named(self, start_of_id: str) -> Session | None:
        exact = [session for session in self._sessions if session.id == start_of_id]
        matches = exact or [session for session in self._sessions if session.id.startswith(start_of_id)]
        if len({session.id for session in matches}) > 1:
            raise UnknownIdError(f"several sessions start with {start_of_id!r}: {_named(matches)}")
        return matches[0] if matches else None

    def holding(self, id: str, among: Session | None = None) -> list[Session]:
        """The sessions that have cut an output or made a fold with this id. `among` allows only that session's id."""
        sessions = [session for session in self._sessions if among is None or session.id == among.id]
        return [session for session in sessions if id.partition(".")[0] in _ids_in(session)]

    def unknown(self, name: str) -> UnknownIdError:
        return UnknownIdError(
            f"no session and no cut output has the id {name!r}. The latest sessions are {_named(self._sessions)}"
        )


def _ids_in(session: Session) -> set[str]:
    folds = (fold.id for edit in edits_in(session.names.by_kind[KIND]) for fold in edit.folds)
    return {*session.tools_of_cuts, *folds}


def _named(sessions: Iterable[Session]) -> str:
    names = {session.id: f"{session.id} ({session.title})" for session in sessions}
    return visible(", ".join(list(names.values())[:MOST_NAMED]))
