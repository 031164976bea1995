from conformance.backends.catalog import BACKENDS
from conformance.backends.user.backend import make_user_backend
from conformance.ops import get_op_names
from conformance.runner.budgets import compute_default_count, compute_selection_scale


def count_cases(op, backend, selected_ops=()):
    return compute_default_count(op, backend, compute_selection_scale(selected_ops))


def test_a_few_selected_ops_get_thousands_of_cases():
    selected_ops = ("exp", "pad", "conv2d")
    assert all(count_cases(op, BACKENDS["litert"], selected_ops) >= 3000 for op in selected_ops)
    assert count_cases("exp", BACKENDS["litert"], ("exp",)) == 6500
    assert count_cases("exp", BACKENDS["jax"], ("exp",)) == BACKENDS["jax"].quota


def test_an_op_with_more_features_gets_more_cases():
    assert count_cases("conv2d", BACKENDS["tf"]) > 3 * count_cases("exp", BACKENDS["tf"])


def test_every_backend_gets_cases_of_every_op():
    for backend in BACKENDS.values():
        assert all(count_cases(op, backend) >= 5 for op in (*get_op_names(), "graph"))


def test_a_users_kernel_gets_4000_cases_of_each_op(tmp_path):
    kernel = tmp_path / "kernel.py"
    kernel.write_text("def exp(x): ...")
    backend = make_user_backend(str(kernel), 10, None)
    assert {count_cases(op, backend) for op in get_op_names()} == {4000}
