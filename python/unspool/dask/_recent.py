"""What the tasks of one process share, such as an opened recording."""

import threading
import weakref
from collections import deque
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

_T = TypeVar("_T")

# Nothing tells a worker that a computation is over.
IDLE_SECONDS = 30


class _Slot(Generic[_T]):
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.value: _T | None = None


class Recent(Generic[_T]):
    """Keeps the last few values for a while. Each is made once, however many threads ask for it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._slots: weakref.WeakValueDictionary[Hashable, _Slot[_T]] = weakref.WeakValueDictionary()
        self._kept: deque[_Slot[_T]] = deque(maxlen=4)
        self._timer: threading.Timer | None = None

    def get(self, key: Hashable, make: Callable[[], _T], is_current: Callable[[_T], bool]) -> _T:
        with self._lock:
            slot = self._slots.setdefault(key, _Slot())
        with slot.lock:
            if slot.value is None or not is_current(slot.value):
                slot.value = make()
            self._keep(slot)
            return slot.value

    def _keep(self, slot: _Slot[_T]) -> None:
        with self._lock:
            if slot in self._kept:
                self._kept.remove(slot)
            self._kept.append(slot)
            if self._timer is not None:
                self._timer.cancel()
            self._timer = threading.Timer(IDLE_SECONDS, self._forget)
            self._timer.daemon = True
            self._timer.start()

    def _forget(self) -> None:
        with self._lock:
            self._kept.clear()
