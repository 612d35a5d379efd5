"""`torch.utils.tensorboard.summary`: values in the form of TensorBoard's messages."""

from __future__ import annotations

import importlib
import io
import wave
from typing import Any

import numpy as np

import lucid
from lucid._extras import require
from lucid.torch._vision import make_grid

__all__ = ["audio", "histogram", "hparams", "image", "pr_curve", "scalar", "text"]


def proto(name: str) -> Any:
    """Import a module of the tensorboard package."""
    return importlib.import_module(f"tensorboard.{name}")


def _tensor(values: Any) -> Any:
    return proto("util.tensor_util").make_tensor_proto(values)


def as_array(values: Any) -> np.ndarray:
    if isinstance(values, lucid.Tensor):
        values = values.detach()
        return (values.float() if values.dtype is lucid.bfloat16 else values).numpy()
    return np.asarray(values)


def _summary(tag: str, plugin: str | None = None, content: Any = None, **value: Any) -> Any:
    if plugin is not None:
        data = {"plugin_name": plugin, "content": content.SerializeToString() if content else b""}
        value["metadata"] = {"plugin_data": data}
    return proto("compat.proto.summary_pb2").Summary(value=[{"tag": tag, **value}])


def scalar(
    name: str, tensor: Any, collections: Any = None, new_style: bool = False,
    double_precision: bool = False,
) -> Any:  # fmt: skip
    """One number."""
    if (values := as_array(tensor)).size != 1:
        raise ValueError(f"add_scalar: {name!r} should be one number, but has shape {values.shape}")
    number = float(values.item())
    if not new_style:
        return _summary(name, simple_value=number)
    kind = np.float64 if double_precision else np.float32
    return _summary(name, "scalars", tensor=_tensor(kind(number)))


def histogram(name: str, values: Any, bins: Any, max_bins: int | None = None) -> Any:
    """Counts of values, from an empty bin on the left to the last bin that holds any."""
    if not (values := as_array(values).astype(np.float64).ravel()).size:
        raise ValueError(f"add_histogram: {name!r} has no values")
    counts, edges = np.histogram(values, bins)
    if max_bins is not None and len(counts) > max_bins:
        starts = np.arange(0, len(counts), len(counts) // max_bins)
        counts, edges = np.add.reduceat(counts, starts), np.append(edges[starts], edges[-1])
    if not (used := np.flatnonzero(counts)).size:
        raise ValueError(f"add_histogram: none of the values of {name!r} falls in a bin")
    found = {
        "min": values.min(), "max": values.max(), "num": values.size, "sum": values.sum(),
        "sum_squares": values @ values, "bucket_limit": edges[used[0] : used[-1] + 2].tolist(),
        "bucket": [0, *counts[used[0] : used[-1] + 1].tolist()],
    }  # fmt: skip
    return _summary(name, histo=found)


def image(tag: str, tensor: Any, rescale: float = 1, dataformats: str = "NCHW") -> Any:
    """A picture of bytes or of values in [0, 1]. A batch becomes a grid, eight to a row."""
    pixels, axes = as_array(tensor), dataformats.upper()
    if len(axes) != pixels.ndim or len({*axes}) < len(axes) or not {*"HW"} <= {*axes} <= {*"NCHW"}:
        raise ValueError(
            f"add_image: shape {pixels.shape} does not fit dataformats={dataformats!r}"
        )
    if pixels.dtype != np.uint8:
        pixels = (pixels.astype(np.float32) * 255).clip(0, 255).astype(np.uint8)
    absent = [axis for axis in "NC" if axis not in axes]
    pixels = pixels.reshape(pixels.shape + (1,) * len(absent))
    batch = pixels.transpose([[*axes, *absent].index(axis) for axis in "NCHW"])
    grid = make_grid(lucid.tensor(batch, device="cpu"), padding=0).permute(1, 2, 0).numpy()
    picture, file = require("PIL.Image", "vision").fromarray(grid), io.BytesIO()
    picture.resize([int(size * rescale) for size in picture.size]).save(file, format="PNG")
    found = dict(zip(("height", "width", "colorspace"), grid.shape, strict=True))
    return _summary(tag, image=found | {"encoded_image_string": file.getvalue()})


def audio(tag: str, tensor: Any, sample_rate: int = 44100) -> Any:
    """One channel of samples in [-1, 1]."""
    if (samples := as_array(tensor).squeeze()).ndim != 1:
        raise ValueError(f"add_audio: expected one channel, got shape {samples.shape}")
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, sample_rate, 0, "NONE", ""))
        sound.writeframes((samples.clip(-1, 1) * 32767).astype(np.int16).tobytes())
    found = {
        "sample_rate": sample_rate, "num_channels": 1, "length_frames": len(samples),
        "encoded_audio_string": file.getvalue(), "content_type": "audio/wav",
    }  # fmt: skip
    return _summary(tag, audio=found)


def text(tag: str, text: str) -> Any:
    """Markdown."""
    return _summary(f"{tag}/text_summary", "text", tensor=_tensor([text]))


def pr_curve(
    tag: str, labels: Any, predictions: Any, num_thresholds: int = 127, weights: Any = None
) -> Any:
    """Precision and recall at evenly spaced thresholds, of which there are at most 127."""
    count = min(num_thresholds, 127)
    bins, truth = np.floor(as_array(predictions) * (count - 1)), as_array(labels).astype(float)
    scale = 1.0 if weights is None else as_array(weights)
    true, false = (
        np.histogram(bins, count, (0, count - 1), weights=share * scale)[0][::-1].cumsum()[::-1]
        for share in (truth, 1 - truth)
    )
    precision, recall = true / np.maximum(true + false, 1e-7), true / max(true[0], 1e-7)
    table = np.float32([true, false, false[0] - false, true[0] - true, precision, recall])  # type: ignore[arg-type]
    content = proto("plugins.pr_curve.plugin_data_pb2").PrCurvePluginData(num_thresholds=count)
    return _summary(tag, "pr_curves", content, tensor=_tensor(table))


def hparams(
    hparam_dict: Any = None, metric_dict: Any = None, hparam_domain_discrete: Any = None
) -> Any:
    """The messages that describe an experiment, the start of a run, and its end."""
    if not (isinstance(hparam_dict, dict) and isinstance(metric_dict, dict)):
        raise TypeError("add_hparams: hparam_dict and metric_dict should be dicts")
    data = proto("plugins.hparams.plugin_data_pb2").HParamsPluginData
    experiment, start = data(), data()
    start.session_start_info.SetInParent()
    experiment.experiment.SetInParent()
    for name, value in hparam_dict.items():
        if value is None:
            continue
        if isinstance(value, lucid.Tensor | np.generic):
            value = value.item()
        if not isinstance(value, bool | int | float | str):
            raise ValueError(
                f"add_hparams: {name!r} should be a number, a bool or a str: {value!r}"
            )
        kind = "string" if isinstance(value, str) else "number"  # a bool too, as in PyTorch's runs
        setattr(start.session_start_info.hparams[name], f"{kind}_value", value * 1)
        label = f"DATA_TYPE_{kind.replace('number', 'float64').upper()}"
        info = experiment.experiment.hparam_infos.add(name=name, type=label)
        if name in (hparam_domain_discrete or {}):
            info.domain_discrete.extend(hparam_domain_discrete[name])
    for name in metric_dict:
        experiment.experiment.metric_infos.add(name={"tag": name})
    parts = {
        "experiment": experiment,
        "session_start_info": start,
        "session_end_info": data(session_end_info={"status": "STATUS_SUCCESS"}),
    }
    return tuple(_summary(f"_hparams_/{name}", "hparams", part) for name, part in parts.items())
