"""How an optimizer finds each parameter's gradient: by path or by identity, never by shape."""

import copy
import gc
import pickle
import weakref

import pytest
from small import Holder, gradient, numbers, one, scaling, total
from training import counting_jit

import wgarray as wg
from wgarray import nn
from wgarray.nn.optim import SGD, AdamW

GIVEN = {
    "model": lambda m: m,
    "parameters": lambda m: m.parameters(),
    "named": lambda m: m.named_parameters(),
    "attributes": lambda m: [m.head.weight, m.part.weight],
    "parts": lambda m: [m.head, m.part],
    "groups": lambda m: [{"params": m.head.parameters()}, {"params": [m.part.weight]}],
}
MADE = {
    "grad": gradient,
    "jit": wg.jit(gradient),
    "closed over": lambda m: wg.jit(lambda: gradient(m))(),
    "clipped": lambda m: nn.optim.clip_grad_norm(gradient(m), 100.0)[0],
    "averaged": lambda m: wg.tree.map(lambda a, b: (a + b) / 2, gradient(m), gradient(m)),
    "accumulated": lambda m: wg.tree.map(wg.add, wg.tree.map(wg.zeros_like, m), gradient(m)),
    "looped": lambda m: wg.fori_loop(0, 1, lambda *_: gradient(m), wg.tree.map(wg.zeros_like, m)),
    "per sample": lambda m: wg.tree.map(
        lambda x: x.mean(0), wg.vmap(lambda _: gradient(m))(wg.ones(2))
    ),
    "of a cast": lambda m: gradient(wg.tree.map(lambda x: x.astype("f2"), m)),
    "deep copy": lambda m: copy.deepcopy(gradient(m)),
    "from a worker": lambda m: pickle.loads(pickle.dumps(gradient(pickle.loads(pickle.dumps(m))))),
}
each_form = pytest.mark.parametrize("given", GIVEN.values(), ids=GIVEN)


@each_form
@pytest.mark.parametrize("make", MADE.values(), ids=MADE)
def test_a_model_takes_its_own_gradient_and_no_other(given, make):
    model = Holder(scaling())
    optimizer = SGD(given(model), 0.5)
    for other in (Holder(scaling()), copy.deepcopy(model)):
        with pytest.raises(ValueError, match=r"another Linear|none was found"):
            optimizer.step(make(other))
    assert numbers(model) == [2, 3]
    optimizer.step(make(model))
    assert numbers(model) == [0.5, 2]


@each_form
def test_another_models_gradient_may_be_applied_on_purpose(given):
    model = Holder(scaling())
    SGD(given(model), 0.5).step(wg.tree.map(lambda _, g: g, model, gradient(Holder(scaling(4)))))
    assert numbers(model) == [0.5, 1]


@each_form
def test_a_model_that_tree_map_made_trains(given):
    first = Holder(scaling())
    model = wg.tree.map(wg.copy, first)
    SGD(given(model), 0.5).step(wg.jit(gradient)(model))
    assert (numbers(first), numbers(model)) == ([2, 3], [0.5, 2])


def test_layers_that_were_made_from_one_another_train():
    layer = scaling()
    model = nn.Sequential(layer, wg.tree.map(lambda x: x + 1, layer))
    SGD(list(model.parameters()), 0.5).step(gradient(model))
    SGD([model[1].weight], 2).step(gradient(model))
    assert numbers(model) == [0.5, 1]


def test_two_like_models_get_their_own_gradients_in_any_order():
    first, second = scaling(2), scaling(3)
    grads = wg.grad(lambda a, b: total(a) * total(b), (0, 1))(first, second)
    for given in ([first, second], [first.weight, second.weight]):
        for found in (grads, grads[::-1], {"b": grads[1], "a": grads[0]}):
            first.weight[...], second.weight[...] = 2, 3
            SGD(given, 0.5).step(found)
            assert numbers([first, second]) == [0.5, 2]


def test_a_part_of_two_models_takes_the_sum():
    shared = scaling()
    first, second = Holder(shared), Holder(shared)
    SGD(shared.parameters(), 0.25).step((gradient(first), gradient(second)))
    assert numbers(shared) == [0.5]


def test_copies_that_identity_cannot_tell_apart_are_refused():
    first = scaling()
    second = wg.tree.map(wg.copy, first)
    with pytest.raises(ValueError, match="cannot tell"):
        SGD([first.weight, second.weight]).step((gradient(first), gradient(second)))
    SGD([first, second], 1).step((gradient(first), None))
    assert numbers([first, second]) == [1, 2]


def test_a_replay_refuses_what_the_plain_step_would():
    model, other = scaling(), scaling()
    optimizer = SGD(model, 0.5)
    for step, make in (
        (wg.jit(optimizer.step), gradient),
        (wg.jit(lambda m: optimizer.step(gradient(m))), lambda m: m),
    ):
        step(make(model))
        with pytest.raises(ValueError, match="another Linear"):
            step(make(other))
        step(make(model))
    assert numbers([model, other]) == [0, 2]


def test_jit_does_not_retrace_for_like_modules_or_functional_updates():
    forward, traces = counting_jit(total)
    assert [forward(scaling(x)).item() for x in (1, 2, 3)] == [1, 2, 3] and len(traces) == 1
    step, traces = counting_jit(lambda m: wg.tree.map(wg.subtract, m, gradient(m)))
    assert numbers(step(step(step(scaling())))) == [-1] and len(traces) == 1


@pytest.mark.parametrize(
    "params, grads, message",
    [
        ("{'a': p, 'b': q}", "{'x': g, 'y': h}", r"a is missing.*b is missing.*x has no.*y has no"),
        ("{'a': p, 'b': q}", "[g, h]", r"grads\.a is missing"),
        ("{'a': p, 'b': q}", "{'a': g}", r"grads\.b is missing"),
        ("{'a': [p, q]}", "{'a': [h, g]}", r"grads\.a\.0 has shape \(2,\)"),
        ("[p, q]", "{'a': g, 'b': h}", r"grads\.0 is missing"),
        ("[p, q]", "[h, g]", "has shape"),
        ("[p, q]", "[[g], [h]]", "is no array"),
        ("[p, q]", "[g, h, h]", r"grads\.2 has no parameter"),
        ("[{'params': {'a': p}}, {'params': {'b': q}}]", "{'a': g, 'c': h}", "b is missing"),
    ],
)
def test_other_paths_are_refused_and_nothing_changes(params, grads, message):
    p, q = one(), wg.ones(2, "f4")
    names = {"p": p, "q": q, "g": p.copy(), "h": q.copy()}
    optimizer, scaler = AdamW(eval(params, names)), nn.amp.GradScaler()
    for step in (optimizer.step, lambda x: scaler.step(optimizer, x)):
        with pytest.raises(ValueError, match=message):
            step(eval(grads, names))
    assert p.sum() + q.sum() == 3
    assert [x["step"] for x in optimizer.state_dict()["state"].values()] == [0, 0]


def test_a_model_takes_a_dict_by_name():
    model = Holder(scaling())
    SGD(model, 0.5).step({"head.weight": one(), "part.weight": one() * 2})
    assert numbers(model) == [1, 2.5]


def test_a_bare_list_of_arrays_still_knows_what_is_frozen():
    model = copy.deepcopy(Holder(scaling()).freeze("part"))
    AdamW(list(model.parameters()), 0.5, weight_decay=1).step(wg.tree.leaves(gradient(model)))
    assert numbers(model) == pytest.approx([2, 1])


def test_nothing_keeps_a_model_alive():
    model = Holder(scaling())
    grads, references = gradient(model), [weakref.ref(model), weakref.ref(model.head.weight)]
    SGD(model.parameters()).step(grads)
    del model
    gc.collect()
    assert [x() for x in references] == [None, None]


def test_one_trace_gives_the_gradients_of_many_models():
    traces, models = [], [scaling(n) for n in (1, 2, 3)]
    jitted = wg.jit(lambda m: traces.append(0) or gradient(m))
    for model in models:
        nn.optim.SGD(model.parameters(), 1).step(jitted(model))
    assert numbers(models) == [0, 1, 2] and len(traces) == 1
    with pytest.raises(ValueError, match="do not fit"):
        nn.optim.SGD(models[0], 1).step(jitted(models[1]))


def test_the_gradient_of_a_closed_over_model_stays_that_model_s():
    first, second = scaling(), scaling()
    jitted = wg.jit(lambda m: (gradient(first), gradient(m)))
    for model in (first, second):
        for owner, found in zip((first, model), jitted(model)):
            nn.optim.SGD(owner, 1).step(found)
    assert numbers([first, second]) == [-1, 1]


def test_a_module_that_was_built_past_its_constructor_trains():
    model = nn.Sequential(scaling(), scaling())
    for part in model.modules():
        del vars(part)["_origin"]
    nn.optim.SGD(model.parameters(), 1).step(gradient(model))
    assert numbers(model) == [0, 0]
