"""Special functions against mpmath at 50 digits."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import reference
from trendscan import special
from trendscan.marginal import zellner
from trendscan.special import each_matrix


@pytest.fixture(autouse=True)
def precise():
    with jax.enable_x64(True), mp.workdps(50):
        yield


def test_normal_tail_on_both_sides_of_its_switch():
    z = np.array([0, 1e-9, 1, 9.999, 10.001, 38, 1e3, 1e6])
    exact = [float(mp.log(mp.ncdf(-x))) for x in z]
    assert_allclose(jax.jit(special.normal_log_tail)(z), exact, rtol=1e-12)


def test_student_tail():
    z, dof = np.meshgrid([0, 0.3, 1.01, 3.16, 3.17, 8, 40], [1.001, 2, 5, 10, 170, 1e4])

    def exact(z, dof):
        x = dof / (dof + mp.mpf(z) ** 2)
        return float(mp.log(mp.betainc(dof / 2, 0.5, 0, x, regularized=True) / 2))

    found = jax.jit(special.student_log_tail)(z, dof)
    assert_allclose(found, np.vectorize(exact)(z, dof), rtol=1e-11)


def test_gamma_ratio_does_not_cancel():
    x = np.array([1e-3, 0.5, 7, 1e4, 1e12])
    exact = [float(mp.loggamma(mp.mpf(a) + 0.5) - mp.loggamma(a)) for a in x]
    assert_allclose(jax.jit(special.log_gamma_ratio)(x), exact, atol=1e-12)


def test_log_of_nothing_is_minus_infinity():
    nothing = np.full(2, -np.inf)
    assert jax.jit(special.log_sum_exp)(nothing) == -np.inf
    assert jnp.isneginf(jax.jit(special.log_difference)(nothing, nothing)).all()


@pytest.mark.parametrize("scale", [0.001, reference.JZS_SCALE, 1000])
def test_zellner_series_equals_the_integral_over_g(scale):
    u = np.r_[np.logspace(-12, 0, 30), 1 - np.logspace(-9, -0.1, 20)]
    for count in (6, 11, 12, 2000):
        factor = zellner.fit_factors(np.array([count]), 2, np.array([scale]))
        exponent, multiplier = jax.jit(zellner.factor_parts, static_argnums=2)(factor, u, 2)
        expected = reference.jzs_log_bayes_factor(u, count, 2, scale)
        assert_allclose(exponent + np.log(multiplier), expected, rtol=0, atol=1e-5)


def test_lapack_gets_one_matrix_at_a_time_on_a_cpu():
    stacks = (
        np.eye(3, dtype=np.float32) * np.arange(1, 11, dtype=np.float32).reshape(2, 5, 1, 1) ** 2
    )
    roots = jax.jit(jax.vmap(lambda stack: each_matrix(jax.numpy.linalg.cholesky, stack)))
    np.testing.assert_allclose(roots(stacks), np.sqrt(stacks))
    lowered = roots.trace(stacks).lower(lowering_platforms=("cpu",))
    (call,) = (line for line in lowered.as_text().splitlines() if "lapack" in line)
    assert "(tensor<3x3xf32>)" in call


def test_the_quick_exp_is_numpys():
    x = np.r_[np.linspace(-700, 700, 2001), -np.inf, -1e30, np.inf, np.nan]
    assert_allclose(special.quick_exp(jnp.asarray(x)), np.exp(x), 1e-13)


@pytest.mark.parametrize("for_gpu", [False, True])
def test_a_sum_of_many_terms(for_gpu):
    token, terms = special.FOR_GPU.set(for_gpu), jnp.arange(1300.0)
    try:
        assert special.summed(lambda place: terms[place], 1300) == 1300 * 1299 / 2
    finally:
        special.FOR_GPU.reset(token)
