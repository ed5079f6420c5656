"""Ways to break the product from a test."""

import hashlib


def edit(monkeypatch, script, old, new):
    assert script.source.count(old) == 1
    source = script.source.replace(old, new)
    monkeypatch.setattr(script, "source", source)
    monkeypatch.setattr(script, "sha", hashlib.sha1(source).hexdigest().encode())


def likeliest_first(seeds, plant):
    """A rare fault names a seed that has shown it. If the product now takes another path, others follow."""
    return sorted(seeds, key=lambda seed: seed != getattr(plant, "seed", None))


def shown_by(seed):
    def mark(plant):
        plant.seed = seed
        return plant

    return mark


def wrap(monkeypatch, owner, name):
    """The decorated function takes the name's place, and gets the real one as its first argument."""
    real = getattr(owner, name)
    return lambda new: monkeypatch.setattr(owner, name, lambda *given, **named: new(real, *given, **named))
