"""An event loop whose clock jumps to the next timer, so that days pass in seconds."""

import asyncio
import selectors

# Looking at real sockets costs a system call, so a loop that has timers to run looks only now and then.
POLL_EVERY = 64
STALL_SECONDS = 10


class JumpingSelector(selectors.DefaultSelector):
    now = 0.0
    _turns = 0

    def select(self, timeout=None):
        if timeout is None:
            # With no timer set, only a thread or a socket can wake the loop.
            events = super().select(STALL_SECONDS)
            if not events:
                raise RuntimeError("Every task waits, and nothing is left that could wake one")
            return events
        self._turns += 1
        if self._turns % POLL_EVERY == 0 and (events := super().select(0)):
            return events
        self.now += timeout
        return []


class VirtualTimeLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._jumping = JumpingSelector()
        super().__init__(self._jumping)
        # After some months a nanosecond is lost in the rounding, and a due timer would never run.
        self._clock_resolution = 1e-7

    def time(self):
        return self._jumping.now


def run(coroutine):
    """Like `asyncio.run`, from time 0. Timers do not wait for work in threads or on real sockets."""
    with asyncio.Runner(loop_factory=VirtualTimeLoop) as runner:
        return runner.run(coroutine)
