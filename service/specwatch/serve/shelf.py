"""The stored baselines of one server, or of all the pods of a deployment."""

from collections.abc import Collection
from contextlib import suppress

from specwatch.history.server_history import ServerHistory, StoredBaseline
from specwatch_probes.errors import InputError

# A pod that has begun a baseline keeps the task while it goes on within this time.
LEASE_SECONDS = 300.0


class Shelf:
    def __init__(self, history: ServerHistory) -> None:
        self.history = history
        # The newest first. It is replaced and never changed, so that a reader can tell a change at once.
        self.stored: list[StoredBaseline] = []
        self._learner: tuple[str, float] | None = None
        self._barred: Collection[str] = ()
        self.reread()

    def reread(self) -> None:
        """Takes up what `specwatch baseline` changed."""
        with suppress(InputError):
            if (stored := self.history.baselines()) != self.stored:
                self.stored = stored

    def add(self, at: float, baseline: StoredBaseline) -> None:
        self.stored, self._learner, self._barred = [baseline, *self.stored], None, ()
        self.history.add_baseline(at, baseline)
        self.history.commit()

    def retire(self, barred: Collection[str]) -> None:
        """The next baseline comes from none of the `barred` servers."""
        self.stored, self._barred = [each._replace(retired=True) for each in self.stored], barred
        self.history.retire_baselines()
        self.history.commit()

    def lets_learn(self, server: str, now: float) -> bool:
        """One server at a time sends the rounds for a baseline."""
        taken = self._learner and self._learner[0] != server and now < self._learner[1] + LEASE_SECONDS
        if taken or server in self._barred:
            return False
        self._learner = (server, now)
        return True

    def forget(self, server: str) -> None:
        """It has left. Its peers that were barred for its sake may be all that remain."""
        self._barred = ()
        if self._learner and self._learner[0] == server:
            self._learner = None
