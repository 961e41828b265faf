"""A list is a sweep: hyperparameters become labelled dimensions, flattened for the kernels."""

import itertools
import math
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from trendscan.errors import InputError, brief
from trendscan.runtime.options import require_memory
from trendscan.spec import Spec


class Axis(NamedTuple):
    """Labelled dimensions that the kernels see as one flat axis.

    `given` lists the dimensions that came with a DataArray, which zip with the data's.
    """

    dims: tuple[str, ...] = ()
    shape: tuple[int, ...] = ()
    coords: Mapping[str, Any] = MappingProxyType({})
    given: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @classmethod
    def over(cls, dim: str, labels: Any) -> "Axis":
        return cls((dim,), (len(labels),), {dim: (dim, np.asarray(labels))})

    @classmethod
    def of(cls, dim: str, value: Any) -> "Axis":
        """The dimensions that one hyperparameter adds."""
        if not isinstance(value, xr.DataArray):
            return cls.over(dim, value) if np.ndim(value) else cls()
        dims = tuple(map(str, value.dims))
        coords = {str(name): v for name, v in value.coords.variables.items() if v.ndim}
        return cls(dims, value.shape, {dim: (dims, value.values), **coords}, dims)


def cross(*axes: Axis) -> Axis:
    """Every combination, with shared dimensions zipped."""
    sizes: dict[str, int] = {}
    coords: dict[str, Any] = {}
    for axis in axes:
        for dim, size in zip(axis.dims, axis.shape, strict=True):
            labels = [_labels(known[dim]) for known in (coords, axis.coords) if dim in known]
            if sizes.setdefault(dim, size) != size or not np.array_equal(labels[:1], labels[-1:]):
                raise InputError(
                    f"two arguments share the dimension {dim!r} but differ in its length or "
                    "labels; align them, or rename one to cross them."
                )
        coords |= axis.coords
    given = tuple(dim for axis in axes for dim in axis.given)
    crossed = Axis(tuple(sizes), tuple(sizes.values()), coords, given)
    what = f"a sweep of {crossed.size:,} settings"
    require_memory(64 * crossed.size, what, "sweep fewer values, or zip them as DataArrays.")
    return crossed


def _labels(coordinate: Any) -> np.ndarray:
    return coordinate[1] if isinstance(coordinate, tuple) else coordinate.values


def spread(values: Any, source: Axis, target: Axis) -> np.ndarray:
    """Repeat one value per element of `source` along the flattened `target`."""
    order = sorted(range(len(source.dims)), key=lambda n: target.dims.index(source.dims[n]))
    shape = [size if dim in source.dims else 1 for dim, size in zip(*target[:2], strict=True)]
    aligned = np.reshape(np.asarray(values), source.shape).transpose(order).reshape(shape)
    return np.broadcast_to(aligned, target.shape).ravel()


def positions(source: Axis, target: Axis) -> np.ndarray:
    """For each element of `target`, its position along `source`."""
    return spread(np.arange(source.size), source, target)


class Zip(NamedTuple):
    """How settings pair with series, along the dimensions that a DataArray shares with them.

    Attributes:
        rest: The settings' other dimensions.
        settings: [place, rest]: the settings at each place along the shared dimensions.
        places: Each series' place.
    """

    rest: Axis
    settings: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, series: Axis, settings: Axis) -> "Zip":
        def over(dims: list[str]) -> Axis:
            coords = {
                name: labels
                for name, labels in settings.coords.items()
                if {*xr.as_variable(labels).dims} <= {*dims}
            }
            return Axis(tuple(dims), tuple(sizes[dim] for dim in dims), coords)

        sizes = dict(zip(settings.dims, settings.shape, strict=True))
        shared = over([dim for dim in sizes if dim in settings.given and dim in series.dims])
        rest = over([dim for dim in sizes if dim not in shared.dims])
        cross(series, shared)  # refuses other lengths or labels
        order = np.lexsort([positions(rest, settings), positions(shared, settings)])
        return cls(rest, order.reshape(shared.size, rest.size), positions(shared, series))


class Sweep(NamedTuple):
    """Hyperparameters, each with a value for every element of the axis."""

    axis: Axis
    values: dict[str, np.ndarray]

    @classmethod
    def of(cls, arguments: Mapping[str, Any], prefix: str = "") -> "Sweep":
        axes = {name: Axis.of(prefix + name, value) for name, value in arguments.items()}
        axis = cross(*axes.values())
        return cls(axis, {name: spread(arguments[name], axes[name], axis) for name in axes})

    def along(self, target: Axis) -> dict[str, np.ndarray]:
        return {name: spread(values, self.axis, target) for name, values in self.values.items()}


class Family(NamedTuple):
    """One spec or a dict of them, as members whose sweeps lie end to end along an axis."""

    axis: Axis
    members: list[tuple[Any, Sweep]]

    @classmethod
    def of(
        cls,
        argument: str,
        given: Any,
        kind: type[Spec],
        prefix: str | None = None,
        sweep_of: Callable[[Any], Sweep] | None = None,
    ) -> "Family":
        specs = list(given.values()) if isinstance(given, Mapping) else [given]
        if not specs:
            raise InputError(f"{argument} is an empty dict; give at least one {argument}.")
        for spec in specs:
            if not isinstance(spec, kind):
                raise InputError(
                    f"{argument} is {brief(spec)}; give a {kind.__name__} (with its brackets), "
                    "or a dict of them."
                )
        prefix = f"{argument}_" if prefix is None else prefix
        members = [
            (spec, sweep_of(spec) if sweep_of else Sweep.of(spec.hyperparameters(), prefix))
            for spec in specs
        ]
        if not isinstance(given, Mapping):
            return cls(members[0][1].axis, members)
        if any(sweep.axis.given for _, sweep in members):
            raise InputError(f"a dict of {argument}s cannot hold DataArrays; give it plain lists.")
        axes = [sweep.axis for _, sweep in members]
        labels = [_spelt(str(name), axis, prefix) for name, axis in zip(given, axes, strict=True)]
        joined = Axis.over(argument, np.concatenate(labels))
        if joined.size > len(members):
            families = np.repeat([*map(str, given)], [axis.size for axis in axes])
            coords = {**joined.coords, f"{argument}_family": (argument, families)}
            joined = joined._replace(coords=coords)
        return cls(joined, members)

    def runs(self, others: Axis) -> list[np.ndarray]:
        """Each member's positions along `cross(axis, others)`."""
        ends = np.cumsum([cross(sweep.axis, others).size for _, sweep in self.members])
        return np.split(np.arange(ends[-1]), ends[:-1])


def _spelt(name: str, axis: Axis, prefix: str) -> list[str]:
    """Labels such as "normal, sd=0.1"."""
    each = [
        [
            f"{dim.removeprefix(prefix)}={label if isinstance(label, str) else format(label, 'g')}"
            for label in _labels(axis.coords[dim])
        ]
        for dim in axis.dims
    ]
    return [", ".join([name, *parts]) for parts in itertools.product(*each)]
