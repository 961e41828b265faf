"""The segments of one cutting, in any noise that starts afresh in each."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from trendscan.marginal.comparison import in_turns
from trendscan.marginal.noise import Nodes
from trendscan.marginal.record import Record, over_series
from trendscan.marginal.segments import FIRST, OWN_DOF, SECOND, Segment, fitted_segment, log_own_fit
from trendscan.special import log_sum_exp, running_sum

PRECISION_ROUNDS = 3


def segment_fits(
    record: Record,
    nodes: Nodes,
    roughness: Array,
    level_variance: Array,
    line_share: Array,
    cutting: dict[str, Array],
    own: bool,
) -> dict[str, Array]:
    """Kernel: each segment's posterior moments [series, segment]. `cutting` is `best_cutting`'s."""

    def one(record: Record, nodes: Nodes, roughness: Array, spread: Array, cutting: dict) -> dict:
        time, starts, stops = jnp.asarray(record.time), cutting["starts"], cutting["stops"]
        given = jnp.stack([jnp.ones_like(time), time, record.values], 1)[..., None]
        # Repeats of the first segment count once.
        counted = jnp.append(True, starts[:-1] > 0)[:, None]

        def at(some: Nodes) -> dict[str, Array]:
            whitening = some.noise.whitening(record.lags.at[starts].set(0))
            white = whitening.whiten(given)
            sums = running_sum(white[:, FIRST] * white[:, SECOND])
            products = sums[stops - 1] - (starts > 0)[:, None, None] * sums[starts - 1]
            precision = (1 - some.noise.correlation(jnp.ones(1))) / roughness
            ends = time[starts, None], time[stops - 1, None]
            segment = fitted_segment(
                list(products.swapaxes(0, 1)), *ends, spread * precision, line_share
            )
            found = _posterior(segment, precision, 1.0 * (stops - starts)[:, None], counted, own)
            found["log_weight"] += some.log_weight - record.real @ whitening.log_variances / 2
            return found

        found = in_turns(at, nodes)
        weights = jax.nn.softmax(found.pop("log_weight"))
        for name in ("level", "rate"):
            found[f"{name}_variance"] += (found[name] - (found[name] @ weights)[:, None]) ** 2
        return {name: by_node @ weights for name, by_node in found.items()}

    return over_series(one, record, nodes, roughness, level_variance, cutting)


def _posterior(
    segment: Segment, precision: Array, length: Array, counted: Array, own: bool
) -> dict[str, Array]:
    """As [segment, node], with each node's `log_weight`. A common precision is put at its peak."""
    rss, factors, count = jnp.stack(segment[:2]), jnp.stack(segment[2:4]), (counted * length).sum()

    def weighed(fit: Array) -> tuple[Array, Array]:
        log_fit = log_sum_exp(fit, 0, factors)
        return (counted * log_fit).sum(0), factors * jnp.exp(fit - log_fit)

    if own:
        log_weight, shapes = weighed(log_own_fit(rss, length, precision))
        variance = (OWN_DOF / precision + segment.line_rss) / (OWN_DOF + length - 2)
    else:
        shapes = jnp.array([0.0, 1.0])[:, None, None]
        for _ in range(PRECISION_ROUNDS):
            variance = (counted * shapes * rss).sum((0, 1)) / count
            log_weight, shapes = weighed(-rss / (2 * variance))
        log_weight -= count / 2 * jnp.log(variance)
    is_line, slope_variance = shapes[1], variance / segment.slope_precision
    return {
        "log_weight": log_weight,
        "is_line": is_line,
        "sd": jnp.sqrt(variance) + 0 * is_line,
        "rate": segment.slope,
        "rate_variance": slope_variance,
        "level": segment.level - is_line * segment.lean * segment.slope,
        "level_variance": variance / segment.level_precision
        + is_line * segment.lean**2 * slope_variance,
    }
