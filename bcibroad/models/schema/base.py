"""The explicit map between a class's attributes and their names in a model file."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bcibroad.models.archive import Record

type NameMap = Mapping[str, str] | Sequence[str]
#: Upper bound on a stored number of filters, lags or windows, which bounds a prediction's cost.
MAX_COUNT = 10**4


class Kind:
    """How the instances of one class are stored.

    Stored names are part of the file format and never change. To rename an attribute, change
    the value of its entry in `settings` or `state`.

    Parameters
    ----------
    name : str
        The name of the kind in a file.
    cls : type
        The class. Instances of its subclasses do not match.
    settings : dict or tuple of str
        Stored name to constructor parameter. A tuple lists names that are the same in both.
    state : dict or tuple of str
        Stored name to fitted attribute. In a tuple, ``"coef"`` stands for ``coef_``.
    constants : dict, optional
        Constructor arguments that this kind fixes, and so does not store.
    defaults : dict, optional
        Stored name to value, for the settings and state that older files lack.
    counts : tuple of str
        Stored names of the integers that must not exceed `MAX_COUNT`.
    """

    def __init__(
        self,
        name: str,
        cls: type,
        settings: NameMap = (),
        state: NameMap = (),
        *,
        constants: Mapping[str, Any] | None = None,
        defaults: Mapping[str, Any] | None = None,
        counts: Sequence[str] = (),
    ) -> None:
        self.name, self.cls, self.counts = name, cls, counts
        self.settings = settings if isinstance(settings, Mapping) else {n: n for n in settings}
        self.state = state if isinstance(state, Mapping) else {n: f"{n}_" for n in state}
        self.constants, self.defaults = dict(constants or {}), dict(defaults or {})

    def matches(self, value: Any) -> bool:
        """Return whether `value` is stored as this kind."""
        return type(value) is self.cls and all(
            getattr(value, parameter) == constant for parameter, constant in self.constants.items()
        )

    def store(self, instance: Any) -> Record:
        """Return the record of `instance`. Its state is empty if `instance` is not fitted."""
        settings = {
            name: drop_random_generator(getattr(instance, parameter))
            for name, parameter in self.settings.items()
        }
        state = {}
        if any(hasattr(instance, attribute) for attribute in self.state.values()):
            state = {name: getattr(instance, attribute) for name, attribute in self.state.items()}
        return Record(self.name, settings, state)

    def restore(self, record: Record) -> Any:
        """Return the instance that `record` describes. Names outside the map are ignored."""
        settings, state = self.defaults | record.settings, self.defaults | record.state
        for name in self.counts:
            if isinstance(count := (state | settings).get(name), int) and count > MAX_COUNT:
                raise ValueError(f"{name} is over {MAX_COUNT:,}")
        arguments = {parameter: settings[name] for name, parameter in self.settings.items()}
        instance = self.cls(**arguments, **self.constants)
        if record.state:
            for name, attribute in self.state.items():
                setattr(instance, attribute, state[name])
        return instance


def drop_random_generator(value: Any) -> Any:
    """Return None for a `RandomState`, whose draws are stored in its place, or else `value`."""
    return None if isinstance(value, np.random.RandomState) else value
