"""Names of torch operations that behave alike."""

# The same elements in the same order.
RESHAPES = frozenset(
    {
        *("view", "_unsafe_view", "reshape", "_reshape_alias", "squeeze", "unsqueeze"),
        *("alias", "detach", "clone", "contiguous", "_to_copy", "lift_fresh", "lift_fresh_copy"),
    }
)

# Each element of the result is a copy of one element of the first argument, or a constant.
COPIES = RESHAPES | {
    *("t", "transpose", "permute", "expand", "repeat", "flip", "roll", "diagonal", "unfold"),
    *("select", "slice", "unbind", "split", "split_with_sizes"),
    *("unsafe_split", "unsafe_split_with_sizes", "cat", "stack", "constant_pad_nd"),
    *("index", "_unsafe_index", "index_select", "gather", "embedding", "masked_select", "take"),
    *("tril", "triu", "diag_embed"),
}

# Element-wise, with f(0) = 0 whatever their other arguments are.
ZERO_PRESERVING = frozenset(
    {
        *("relu", "leaky_relu", "elu", "celu", "gelu", "silu", "mish", "tanh", "hardswish"),
        *("_prelu_kernel", "rrelu_with_noise", "softshrink", "hardshrink", "abs", "erf"),
        *("sin", "sinh", "asinh", "atan", "atanh", "sqrt", "log1p", "expm1"),
    }
)
ACTIVATIONS = ZERO_PRESERVING | {
    *("sigmoid", "hardsigmoid", "softplus", "log_sigmoid_forward", "exp", "cos", "cosh", "log"),
    *("hardtanh", "threshold", "clamp", "clamp_min", "clamp_max", "pow"),
}

ARITHMETIC = frozenset({"add", "sub", "rsub", "neg", "mul", "div"})

# Each element of the result depends on the same element of the arguments.
ELEMENTWISE = (ACTIVATIONS | ARITHMETIC) | {
    *("eq", "ne", "lt", "le", "gt", "ge", "logical_not", "bitwise_not", "bucketize"),
    *("floor_divide", "remainder", "fmod", "round", "floor", "ceil", "trunc", "where"),
    *("masked_fill", "copy", "minimum", "maximum"),
}

SUMS = frozenset(
    {"sum", "mean", "scatter_add", "index_add", "scatter_reduce", "var_mean", "std_mean"}
)
