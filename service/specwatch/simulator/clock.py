"""The event loop's time, for an object that is also used from outside the loop."""

import asyncio


class Clock:
    def __init__(self) -> None:
        self.now = 0.0
        self._offset = 0.0

    def tick(self) -> bool:
        """Moves `now` on, and says whether it could: outside a loop, time stands still."""
        try:
            time = asyncio.get_running_loop().time()
        except RuntimeError:
            return False
        # A second virtual loop begins at zero again, and must not turn the clock back.
        self._offset = max(self._offset, self.now - time)
        self.now = time + self._offset
        return True
