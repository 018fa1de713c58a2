"""The one cache that evicts."""

import collections
import random

import pytest

from wgarray._lru import LruCache


def test_a_hot_entry_outlives_any_number_of_cold_ones():
    cache = LruCache(8)
    cache.put("hot", 1)
    for number in range(100):
        cache.put(number, number)
        assert cache.get("hot") == 1 and len(cache) <= 8
    assert cache.get(0) is None and cache.get(99) == 99


@pytest.mark.parametrize("capacity", [1, 2, 3, 8, 64])
def test_it_keeps_the_latest_values_of_the_most_recent_half(capacity):
    cache, model, rng = LruCache(capacity), collections.OrderedDict(), random.Random(capacity)
    for step in range(3000):
        key = rng.randrange(3 * capacity)
        if rng.random() < 0.5:
            model[key] = cache.put(key, step)
            model.move_to_end(key)
        elif (found := cache.get(key)) is not None:
            assert found == model[key]
            model.move_to_end(key)
        keys = cache.keys()
        assert len(cache) == len(keys) == len(set(keys)) <= capacity
        assert set(list(model)[-max(1, capacity // 2) :]) <= set(keys)


def test_nothing_is_dropped_below_the_capacity():
    cache = LruCache(10)
    for number in range(10):
        cache.put(number, False)
    assert [cache.get(number) for number in range(10)] == [False] * 10


def test_discard_and_clear():
    cache = LruCache(10)
    for number in range(8):
        cache.put(number, str(number))
    cache.discard_if(lambda key: key % 2)
    assert sorted(cache.keys()) == [0, 2, 4, 6] and cache.get(7) is None
    cache.clear()
    assert len(cache) == 0 and cache.get(0) is None
