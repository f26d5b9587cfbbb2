"""The simplest store that a recorder can have."""

from tlog.adapters._core.recorder import EVERYTHING, Recorder
from tlog.adapters._core.values import of_bytes


class Plain:
    """A dictionary of texts, under the prefix `p`."""

    def __init__(self, log, texts=None, *, queue=False):
        self.texts = {} if texts is None else texts
        self.recorder = Recorder(self, log, writer=None, prefix="p", queue=queue)
        self.recorder.start()

    def set(self, **texts):
        """A recorded write. None removes."""
        self.recorder.write(lambda: self._change(texts), EVERYTHING, activity="run", named=[(name,) for name in texts])

    def read(self, scope):
        return {(name,): of_bytes(text.encode()) for name, text in self.texts.items()}

    def restore(self, changes):
        self._change({name: value and value.data.decode() for (name,), value in changes.items()})

    def _change(self, texts):
        for name, text in texts.items():
            self.texts.pop(name, None)
            if text is not None:
                self.texts[name] = text
