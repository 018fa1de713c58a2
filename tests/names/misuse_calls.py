"""Valid calls for `misuse` to spoil, of the names that the `cases_*` files leave out.

Besides the inputs of `names_table`, they may use `nn`, its `F`, and the names in `helpers`.
"""

from wgarray import nn


def helpers(np):
    def images(*shape):
        return np.ones(shape, "float32")

    def squared(x, *others):
        return (x * x).sum()

    last_layer = []  # an optimizer takes only the gradient of its own model

    def layer():
        last_layer[:] = [nn.Linear(4, 2)]
        return last_layer[0]

    def latest():
        return last_layer[0]

    def sgd():
        return nn.optim.SGD(layer())

    def stepped(optimizer):
        return optimizer.step(latest())

    def scheduled(schedule):
        return schedule.step(), schedule.get_last_lr()

    return locals() | {"nn": nn, "F": nn.functional}


def _draws(generator, calls):
    return {
        f"random.{generator}.{name}": [f"np.random.{generator}.{name}({x})" for x in arguments]
        for name, arguments in calls.items()
    }


_DRAWS = {
    **dict.fromkeys(["random", "standard_cauchy", "standard_exponential"], ("3",)),
    **dict.fromkeys(["chisquare", "exponential", "pareto", "poisson", "power"], ("r, 5",)),
    **dict.fromkeys(["rayleigh", "standard_gamma", "standard_t", "weibull"], ("r, 5",)),
    **dict.fromkeys(["beta", "f", "gamma", "noncentral_chisquare", "vonmises"], ("1, r",)),
    **dict.fromkeys(["gumbel", "laplace", "logistic", "lognormal", "wald"], ("1, r",)),
    **dict.fromkeys(["normal", "uniform"], ("1, r", "0, 1, 3")),
    **dict.fromkeys(["geometric", "logseries"], ("0.5, 3",)),
    **dict.fromkeys(["binomial", "negative_binomial"], ("1, 0.5, 3",)),
    "bytes": ["3"],
    "choice": ["v, 3", "5, 2, False, [0.25, 0.25, 0.25, 0.25, 0]"],
    "dirichlet": ["r"],
    "hypergeometric": ["3, 4, 2, 3"],
    "multinomial": ["3, [0.5, 0.5]"],
    "multivariate_normal": ["a[0], h"],
    "noncentral_f": ["1, 2, r"],
    "permutation": ["a"],
    "shuffle": ["a"],
    "standard_normal": ["3"],
    "triangular": ["0, 1, r + 1"],
    "zipf": ["2, 3"],
}
_NEW_DRAWS = _DRAWS | {
    "integers": ["0, 9, 3", "i, 9"],
    "multivariate_hypergeometric": ["[2, 3], 2"],
    "permuted": ["a, axis=1"],
}
_OLD_DRAWS = _DRAWS | {
    **dict.fromkeys(["rand", "randn"], ("2, 3",)),
    **dict.fromkeys(["randint", "random_integers"], ("0, 9, 3",)),
    "random_sample": ["3"],
}

# Only their shapes and dtypes are NumPy's.
UNSEEDED = {
    **_draws("default_rng()", _NEW_DRAWS),
    **_draws("RandomState()", _OLD_DRAWS | {"tomaxint": ["3"]}),
    "ndarray": ["np.ndarray((2, 3), 'int8')"],
}

WITH_TWINS = {
    **UNSEEDED,
    **_draws("default_rng(0)", _NEW_DRAWS),
    **_draws("RandomState(0)", _OLD_DRAWS),
    "random.default_rng": ["np.random.default_rng(1).random(2).shape"],
    "random.RandomState": ["np.random.RandomState(1).random(2).shape"],
    "random.Generator": ["np.random.Generator(numpy.random.PCG64(1)).random(2)"],
    "random.seed": ["np.random.RandomState(0).seed(1)"],
    "random.set_state": ["(g := np.random.RandomState(0)).set_state(g.get_state())"],
    "array2string": ["np.array2string(a)"],
    "array_repr": ["np.array_repr(a)"],
    "array_str": ["np.array_str(a)"],
    "finfo": ["np.finfo('float32').bits"],
    "iinfo": ["np.iinfo('int8').bits"],
    "from_dlpack": ["np.from_dlpack(numpy.ones(2))"],
    **{name: [f"np.{name}.__getitem__(slice(2))"] for name in ("c_", "mgrid", "ogrid", "r_")},
    **{
        f"ndarray.{name}": [f"(c := a * 1j).__setattr__({name!r}, 12) or c"]
        for name in ("flat", "imag", "real", "shape")
    },
    "ndarray.item": ["a.item(1, 2)", "a.item(5)"],
    "ndarray.tobytes": ["a.tobytes()"],
    "ndarray.tolist": ["a.tolist()"],
    **{
        f"ndarray.__{name}__": [f"operator.{name}(a, {operands})" for operands in others]
        for name, others in {
            **dict.fromkeys(["add", "iadd", "pow", "lt", "eq", "contains"], ("b",)),
            **dict.fromkeys(["matmul", "imatmul"], ("s",)),
            "getitem": ["1"],
            "setitem": ["1, 0", "m, 0", "i, 0"],
        }.items()
    },
}


def _each(prefix, names, call):
    return {f"{prefix}.{name}": [call.format(f"{prefix}.{name}")] for name in names.split()}


def _table(prefix, calls):
    found = {}
    for names, call in calls.items():
        found |= _each(prefix, names, call)
    return found


_LINE, _PLANE = "images(2, 2, 6)", "images(2, 2, 6, 6)"
_CELL = "images({0}, 4), images({0}, 2), images({0}), images({0})"

WITHOUT_TWINS = {
    **_table(
        "np",
        {
            "grad value_and_grad hessian jacfwd jacrev jit vmap checkpoint": "{}(squared)(a)",
            "custom_jvp": "((f := {}(squared)).defjvp(lambda x, t: (x[0], t[0])), np.grad(f)(z))",
            "custom_vjp": "((f := {}(squared)).defvjp(lambda x: (z, x), lambda x, _: (x,)), f(a))",
            "jvp": "{}(squared, (a,), (b,))",
            "vjp": "{}(squared, a)[1](z)",
            "stop_gradient": "{}(a)",
            "cond": "{}(z > 0, squared, np.sum, a)",
            "fori_loop": "{}(0, 2, lambda i, x: x, v)",
            "while_loop": "{}(lambda x: False, lambda x: x, v)",
            "scan": "{}(lambda c, x: (c, x), v, a)",
            "elementwise": "{}('x + y', 'x y')(a, b)",
            "default_device": "{}(None).__enter__()",
            "random.device_rng": "{}(0).random(2)",
            "tree.flatten tree.leaves": "{}([a, b])",
            "tree.unflatten": "{}(np.tree.flatten([a, b])[1], [1, 2])",
            "tree.map": "{}(lambda x, y: x, [a], [b])",
        },
    ),
    **_table(
        "np.special",
        {
            "digamma erf erfc erfinv expit gammaln logit ndtr psi": "{}(a)",
            "log_softmax logsumexp softmax": "{}(a)",
            "xlogy": "{}(a, p)",
        },
    ),
    "ndarray.to_device": ["a.to_device(a.device)"],
    **_table(
        "F",
        {
            "gelu leaky_relu log_softmax relu sigmoid silu softmax tanh dropout flatten": "{}(a)",
            "binary_cross_entropy_with_logits huber_loss kl_div": "{}(a, b)",
            "l1_loss mse_loss smooth_l1_loss": "{}(a, b)",
            "cross_entropy nll_loss": "{}(a, i[:3])",
            "conv1d conv_transpose1d": f"{{}}({_LINE}, images(2, 2, 3))",
            "conv2d conv_transpose2d": f"{{}}({_PLANE}, images(2, 2, 3, 3))",
            "adaptive_avg_pool1d avg_pool1d max_pool1d": f"{{}}({_LINE}, 2)",
            "adaptive_avg_pool2d avg_pool2d max_pool2d group_norm": f"{{}}({_PLANE}, 2)",
            "interpolate": f"{{}}({_PLANE}, 3)",
            "batch_norm": "{}(a, b[0], p[0])",
            "layer_norm rms_norm": "{}(a, (4,))",
            "embedding": "{}(i, a)",
            "one_hot": "{}(i, 3)",
            "linear": "{}(a, b)",
            "quantized_linear": "{}(a, nn.quantize(b, 4))",
            "pad": "{}(a, (1, 2))",
            "topk": "{}(a, 2)",
            "scaled_dot_product_attention": "{}(t, t, t)",
            "multi_head_attention_forward": (
                "{}(t, t, t, 4, 2, images(12, 4), None, None, None, False, 0.0, s, None)"
            ),
            "gru_cell": f"{{}}(a, b[:, :2], {_CELL.format(6)})",
            "lstm_cell": f"{{}}(a, (b[:, :2], b[:, 2:]), {_CELL.format(8)})",
            "gru": f"{{}}(t, images(1, 3, 2), [{_CELL.format(6)}])",
            "lstm": f"{{}}(t, (images(1, 3, 2),) * 2, [{_CELL.format(8)}])",
        },
    ),
    **_table(
        "nn",
        {
            "Dropout Flatten GELU Identity LeakyReLU ReLU Sigmoid SiLU Tanh": "{}()(a)",
            "LogSoftmax Softmax": "{}(1)(a)",
            "BCEWithLogitsLoss HuberLoss KLDivLoss L1Loss MSELoss SmoothL1Loss": "{}()(a, b)",
            "CrossEntropyLoss NLLLoss": "{}()(a, i[:3])",
            "Conv1d ConvTranspose1d": f"{{}}(2, 2, 3)({_LINE})",
            "Conv2d ConvTranspose2d": f"{{}}(2, 2, 3)({_PLANE})",
            "AdaptiveAvgPool1d AvgPool1d MaxPool1d BatchNorm1d": f"{{}}(2)({_LINE})",
            "AdaptiveAvgPool2d AvgPool2d MaxPool2d BatchNorm2d Upsample": f"{{}}(2)({_PLANE})",
            "GroupNorm": "{}(2, 4)(a)",
            "LayerNorm RMSNorm": "{}(4)(a)",
            "Linear QuantizedLinear GRUCell LSTMCell": "{}(4, 2)(a)",
            "GRU LSTM": "{}(4, 2)(t)",
            "Embedding": "{}(3, 2)(i)",
            "MultiheadAttention": "{}(4, 2)(t, t, t)",
            "TransformerEncoderLayer": "{}(4, 2, 8)(t)",
            "TransformerEncoder": "{}(nn.TransformerEncoderLayer(4, 2, 8), 1)(t)",
            "Sequential": "{}(layer())(a)",
            "ModuleList": "{}([layer()])",
            "ModuleDict": "{}(dict(x=layer()))",
            "Parameter": "{}(a)",
            "batches": "next(iter({}(a, b, batch_size=2)))",
            "quantize": "{}(a, 4)",
            "dequantize": "{}(nn.quantize(a, 4))",
            "quantize_model": "{}(nn.Sequential(layer()), 4)",
            "manual_seed": "{}(0)",
            "set_rng_state": "{}(nn.get_rng_state())",
            "amp.GradScaler": "{}().step(nn.optim.SGD(m := layer()), m)",
        },
    ),
    **_table(
        "nn.init",
        {
            "eye_ normal_ ones_ orthogonal_ trunc_normal_ uniform_ zeros_": "{}(a)",
            "kaiming_normal_ kaiming_uniform_ xavier_normal_ xavier_uniform_": "{}(a)",
            "constant_": "{}(a, 1)",
            "calculate_gain": "{}('leaky_relu')",
        },
    ),
    **_table(
        "nn.optim",
        {
            "Adam AdamW RMSprop SGD": "stepped({}(layer()))",
            "clip_grad_norm clip_grad_value": "{}([a, b], 1.0)",
        },
    ),
    **_table(
        "nn.optim.lr_scheduler",
        {
            "ConstantLR LinearLR": "scheduled({}(sgd()))",
            "CosineAnnealingLR ExponentialLR StepLR": "scheduled({}(sgd(), 2))",
            "LambdaLR": "scheduled({}(sgd(), lambda n: 1.0))",
            "MultiStepLR": "scheduled({}(sgd(), [2]))",
            "SequentialLR": "scheduled({}(o := sgd(), [nn.optim.lr_scheduler.LinearLR(o)], []))",
        },
    ),
    **_table(
        "layer()",
        {
            "add_module": "{}('x', layer())",
            "register_buffer register_parameter": "{}('x', a)",
            "apply": "{}(id)",
            "freeze unfreeze": "{}('bias')",
            "get_submodule": "{}('')",
            "load_state_dict": "{}(layer().state_dict())",
            "to": "{}('float32')",
            "requires_grad_ state_dict train": "{}()",
            "buffers named_buffers named_modules named_parameters parameters": "list({}())",
        },
    ),
    **_table(
        "sgd()",
        {
            "add_param_group": "{}(dict(params=[a]))",
            "load_state_dict": "{}(sgd().state_dict())",
            "step": "{}(latest())",
        },
    ),
    **_table(
        "nn.amp.GradScaler()",
        {
            "load_state_dict": "{}(nn.amp.GradScaler().state_dict())",
            "scale unscale": "{}(a)",
            "update": "{}(2.0)",
        },
    ),
}
