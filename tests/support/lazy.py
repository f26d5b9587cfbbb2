"""Libraries that take seconds to load. Every worker collects every test, but few of them run one that needs these."""

from importlib import import_module


class Lazy:
    """Stands for a module, which is imported when one of its public names is first used."""

    def __init__(self, module):
        self._module = module

    def __getattr__(self, name):
        if name.startswith(("_", "pytest")):  # pytest looks at every global of a test's module
            raise AttributeError(name)
        return getattr(import_module(self._module), name)
