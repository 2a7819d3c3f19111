"""The cases of a batch that are corrected one after another."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from volseg.errors import InputError, VolsegError
from volseg.viewer.editor.session import Session


class Case(Protocol):
    """`options` are keywords of `Session.open`."""

    @property
    def name(self) -> str: ...
    @property
    def reasons(self) -> list[str]: ...
    @property
    def image(self) -> Path: ...
    @property
    def options(self) -> dict[str, Any]: ...


class Review:
    """`session` is that of the present case; without `cases`, it is the only one."""

    def __init__(self, session: Session, cases: Sequence[Case] = ()) -> None:
        self.session, self._cases = session, cases
        self._shown = self._tried = 0

    @classmethod
    def of(cls, cases: Sequence[Case]) -> "Review":
        return cls(_open(cases[0]), cases)

    def describe(self) -> dict[str, Any] | None:
        if not self._cases:
            return None
        case = self._cases[self._shown]
        return {"name": case.name, "reasons": case.reasons, "left": len(self._cases) - 1 - self._tried}

    def open_next(self) -> Session:
        """Make the next case the present one. Gives the session before it, which the caller closes."""
        if self._tried + 1 >= len(self._cases):
            raise InputError("No flagged case is left. Run the batch again to measure your corrections.")
        self._tried += 1
        case = self._cases[self._tried]
        try:
            session = _open(case)
        except (VolsegError, OSError) as error:
            raise InputError(f"{case.name} cannot be opened, and is skipped. {error}") from error
        earlier, self.session, self._shown = self.session, session, self._tried
        return earlier

    def close(self) -> None:
        self.session.close()


def _open(case: Case) -> Session:
    session = Session.open(case.image, **case.options)
    session.outputs = replace(session.outputs, mesh=None)  # The batch's next run makes it.
    return session
