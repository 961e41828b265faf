"""Labels that neither NetCDF nor JSON has a type for, as text and back.

Each is written as JSON, and the coordinate's attributes say how to put the labels together again.
"""

import datetime
import json
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from trendscan.errors import InputError, brief

LEVEL_OF, LABEL_TYPE = "trendscan_level_of", "trendscan_label_type"
CATEGORIES = "trendscan_categories"


def storable(result: xr.Dataset) -> xr.Dataset:
    for dim in [dim for dim in result.dims if isinstance(result.indexes.get(dim), pd.MultiIndex)]:
        levels = list(result.indexes[dim].names)
        result = result.reset_index(dim)
        for place, level in enumerate(levels):
            result[level] = result[level].assign_attrs({LEVEL_OF: json.dumps([dim, place])})
    unusual = {name: one.variable for name, one in result.coords.items() if not _is_plain(one)}
    return result.assign_coords({name: _as_text(one) for name, one in unusual.items()})


def restored(result: xr.Dataset) -> xr.Dataset:
    stored = {name: one.variable for name, one in result.coords.items() if LABEL_TYPE in one.attrs}
    result = result.assign_coords({name: _from_text(one) for name, one in stored.items()})
    levels: dict[str, dict[int, Any]] = {}
    for name, coordinate in result.coords.items():
        if LEVEL_OF in coordinate.attrs:
            dim, place = json.loads(coordinate.attrs.pop(LEVEL_OF))
            levels.setdefault(dim, {})[place] = name
    for names in levels.values():
        result = result.set_xindex([names[place] for place in sorted(names)])
    return result


def _is_plain(labels: xr.DataArray) -> bool:
    if not isinstance(labels.dtype, np.dtype):
        return False
    return labels.dtype != object or all(isinstance(label, str) for label in labels.values.flat)


def _as_text(labels: xr.Variable) -> xr.Variable:
    attrs = {**labels.attrs, LABEL_TYPE: str(labels.dtype)}
    if isinstance(labels.dtype, pd.CategoricalDtype):
        listed = [_tagged(category) for category in labels.dtype.categories]
        attrs[CATEGORIES] = json.dumps([listed, bool(labels.dtype.ordered)])
    each = list(labels.to_index()) if labels.ndim == 1 else labels.values.ravel()
    texts = np.array([json.dumps(_tagged(label)) for label in each]).reshape(labels.shape)
    return xr.Variable(labels.dims, texts, attrs)


def _from_text(texts: xr.Variable) -> xr.Variable:
    attrs = dict(texts.attrs)
    kind, each = attrs.pop(LABEL_TYPE), (json.loads(str(text)) for text in texts.values.flat)
    labels = np.fromiter(map(_untagged, each), object).reshape(texts.shape)
    if kind == "object" or texts.ndim != 1:
        return xr.Variable(texts.dims, labels, attrs)
    if CATEGORIES in attrs:
        listed, ordered = json.loads(attrs.pop(CATEGORIES))
        kind = pd.CategoricalDtype([_untagged(category) for category in listed], ordered)
    index = pd.Index(labels.tolist())
    # The labels have brought their own time zone.
    return xr.Variable(
        texts.dims, index if str(kind).startswith("datetime") else index.astype(kind), attrs
    )


def _tagged(label: Any) -> Any:
    if label is pd.NaT or label is pd.NA:
        return {"missing": str(label)}
    if isinstance(label, datetime.datetime | np.datetime64):
        moment = pd.Timestamp(label)
        zone = getattr(moment.tz, "key", None) or getattr(moment.tz, "zone", None)
        is_fixed = isinstance(moment.tz, datetime.timezone | None)
        return {"moment": [moment.isoformat(), zone or (None if is_fixed else "UTC")]}
    if isinstance(label, datetime.date):
        return {"date": label.isoformat()}
    if isinstance(label, datetime.timedelta | np.timedelta64):
        return {"duration": pd.Timedelta(label).isoformat()}
    if isinstance(label, pd.Period):
        return {"period": [label.ordinal, label.freqstr]}
    if isinstance(label, pd.Interval):
        return {"interval": [_tagged(label.left), _tagged(label.right), label.closed]}
    if isinstance(label, tuple):
        return [_tagged(part) for part in label]
    if hasattr(label, "calendar"):
        return {"cftime": [*label.timetuple()[:6], label.calendar]}
    label = label.item() if isinstance(label, np.generic) else label
    if not isinstance(label, str | int | float | None):
        raise InputError(f"the label {brief(label)} cannot be saved; give text, numbers or dates")
    return label


def _untagged(stored: Any) -> Any:
    match stored:
        case list():
            return tuple(map(_untagged, stored))
        case {"missing": text}:
            return pd.NaT if text == str(pd.NaT) else pd.NA
        case {"moment": [text, zone]}:
            return pd.Timestamp(text).tz_convert(zone) if zone else pd.Timestamp(text)
        case {"date": text}:
            return datetime.date.fromisoformat(text)
        case {"duration": text}:
            return pd.Timedelta(text)
        case {"period": [ordinal, frequency]}:
            return pd.Period(ordinal=ordinal, freq=frequency)
        case {"interval": [left, right, closed]}:
            return pd.Interval(_untagged(left), _untagged(right), closed)
        case {"cftime": [year, month, day, hour, minute, second, calendar]}:
            import cftime

            return cftime.datetime(year, month, day, hour, minute, second, calendar=calendar)
    return stored
