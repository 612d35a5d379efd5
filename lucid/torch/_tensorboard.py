"""`torch.utils.tensorboard`, which needs the tensorboard package."""

from __future__ import annotations

import json
import os
import socket
import time
import urllib.parse
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np

import lucid.torch._summaries as summaries
from lucid.torch._sources import lacks

__all__ = ["FileWriter", "SummaryWriter"]

_Step = Any
_Time = float | None


def _event(**fields: Any) -> Any:
    return summaries.proto("compat.proto.event_pb2").Event(**fields)


class FileWriter:
    """Appends events to a new file in `log_dir`, from a thread."""

    def __init__(
        self, log_dir: Any, max_queue: int = 10, flush_secs: float = 120, filename_suffix: str = ""
    ) -> None:
        writer = summaries.proto("summary.writer.event_file_writer").EventFileWriter
        self.event_writer = writer(str(log_dir), max_queue, flush_secs, filename_suffix)

    def get_logdir(self) -> str:
        return self.event_writer.get_logdir()

    def add_event(self, event: Any, step: _Step = None, walltime: _Time = None) -> None:
        event.wall_time = time.time() if walltime is None else walltime
        if step is not None:
            event.step = int(step)
        self.event_writer.add_event(event)

    def add_summary(self, summary: Any, global_step: _Step = None, walltime: _Time = None) -> None:
        self.add_event(_event(summary=summary), global_step, walltime)

    def flush(self) -> None:
        self.event_writer.flush()

    def close(self) -> None:
        self.event_writer.close()


class SummaryWriter:
    """Writes values for TensorBoard to show, by default under `runs/`."""

    def __init__(
        self,
        log_dir: Any = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
    ) -> None:
        started = time.strftime("%b%d_%H-%M-%S")
        self.log_dir = log_dir or os.path.join("runs", f"{started}_{socket.gethostname()}{comment}")
        self._options = max_queue, flush_secs, filename_suffix
        self._writers: dict[str, FileWriter] = {}
        self.default_bins = _logarithmic_edges()
        writer = self._get_file_writer()
        if purge_step is not None:
            writer.add_event(_event(file_version="brain.Event:2"), purge_step)
            writer.add_event(_event(session_log={"status": "START"}), purge_step)

    def _get_file_writer(self, run: str = "") -> FileWriter:
        if run not in self._writers:
            folder = os.path.join(self.log_dir, run) if run else self.log_dir
            self._writers[run] = FileWriter(folder, *self._options)
        return self._writers[run]

    @property
    def file_writer(self) -> FileWriter:
        return self._get_file_writer()

    def get_logdir(self) -> Any:
        return self.log_dir

    def add_scalar(
        self, tag: str, scalar_value: Any, global_step: _Step = None, walltime: _Time = None,
        new_style: bool = False, double_precision: bool = False,
    ) -> None:  # fmt: skip
        summary = summaries.scalar(tag, scalar_value, None, new_style, double_precision)
        self.file_writer.add_summary(summary, global_step, walltime)

    def add_scalars(
        self, main_tag: str, tag_scalar_dict: Any, global_step: _Step = None, walltime: _Time = None
    ) -> None:
        """Draw several curves in one chart, each as a run of its own."""
        for tag, value in tag_scalar_dict.items():
            writer = self._get_file_writer(f"{main_tag.replace('/', '_')}_{tag}")
            writer.add_summary(summaries.scalar(main_tag, value), global_step, walltime)

    def add_histogram(
        self, tag: str, values: Any, global_step: _Step = None, bins: Any = "tensorflow",
        walltime: _Time = None, max_bins: int | None = None,
    ) -> None:  # fmt: skip
        bins = self.default_bins if isinstance(bins, str) and bins == "tensorflow" else bins
        summary = summaries.histogram(tag, values, bins, max_bins)
        self.file_writer.add_summary(summary, global_step, walltime)

    def add_image(
        self, tag: str, img_tensor: Any, global_step: _Step = None, walltime: _Time = None,
        dataformats: str = "CHW",
    ) -> None:  # fmt: skip
        summary = summaries.image(tag, img_tensor, dataformats=dataformats)
        self.file_writer.add_summary(summary, global_step, walltime)

    def add_images(
        self, tag: str, img_tensor: Any, global_step: _Step = None, walltime: _Time = None,
        dataformats: str = "NCHW",
    ) -> None:  # fmt: skip
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_figure(
        self, tag: str, figure: Any, global_step: _Step = None, close: bool = True,
        walltime: _Time = None,
    ) -> None:  # fmt: skip
        """Add a Matplotlib figure, or a list of them, as a picture."""
        from matplotlib import pyplot
        from matplotlib.backends.backend_agg import FigureCanvasAgg

        pictures = []
        for each in figure if isinstance(figure, list) else [figure]:
            (canvas := FigureCanvasAgg(each)).draw()
            pictures.append(np.array(canvas.buffer_rgba())[..., :3])
            if close:
                pyplot.close(each)
        self.add_image(tag, np.stack(pictures), global_step, walltime, "NHWC")

    def add_audio(
        self, tag: str, snd_tensor: Any, global_step: _Step = None, sample_rate: int = 44100,
        walltime: _Time = None,
    ) -> None:  # fmt: skip
        summary = summaries.audio(tag, snd_tensor, sample_rate)
        self.file_writer.add_summary(summary, global_step, walltime)

    def add_text(
        self, tag: str, text_string: str, global_step: _Step = None, walltime: _Time = None
    ) -> None:
        self.file_writer.add_summary(summaries.text(tag, text_string), global_step, walltime)

    def add_pr_curve(
        self, tag: str, labels: Any, predictions: Any, global_step: _Step = None,
        num_thresholds: int = 127, weights: Any = None, walltime: _Time = None,
    ) -> None:  # fmt: skip
        summary = summaries.pr_curve(tag, labels, predictions, num_thresholds, weights)
        self.file_writer.add_summary(summary, global_step, walltime)

    def add_hparams(
        self, hparam_dict: Any, metric_dict: Any, hparam_domain_discrete: Any = None,
        run_name: str | None = None, global_step: _Step = None,
    ) -> None:  # fmt: skip
        """Add a run with these settings and these results."""
        described = summaries.hparams(hparam_dict, metric_dict, hparam_domain_discrete)
        with SummaryWriter(os.path.join(self.log_dir, run_name or str(time.time()))) as run:
            for summary in described:
                run.file_writer.add_summary(summary, global_step)
            for name, value in metric_dict.items():
                run.add_scalar(name, value, global_step)

    def add_embedding(
        self, mat: Any, metadata: Any = None, label_img: Any = None, global_step: _Step = None,
        tag: str = "default", metadata_header: Any = None,
    ) -> None:  # fmt: skip
        """Give the projector one point for each row of `mat`, with its labels."""
        if label_img is not None:
            raise NotImplementedError(lacks("add_embedding(label_img=...)"))
        points, step = summaries.as_array(mat), f"{int(global_step or 0):05}"
        if points.ndim != 2 or (metadata is not None and len(metadata) != len(points)):
            raise ValueError(f"add_embedding: expected a label for each row, of {points.shape}")
        place = f"{step}/{urllib.parse.quote(tag, safe='')}"
        (folder := Path(self.log_dir, place)).mkdir(parents=True, exist_ok=True)
        np.savetxt(folder / "tensors.tsv", points, "%s", "\t")
        entry = {"tensor_name": f"{tag}:{step}", "tensor_path": f"{place}/tensors.tsv"}
        if metadata is not None:
            rows = [metadata_header, *metadata] if metadata_header else [[x] for x in metadata]
            lines = "".join("\t".join(map(str, row)) + "\n" for row in rows)
            (folder / "metadata.tsv").write_text(lines, encoding="utf-8")
            entry["metadata_path"] = f"{place}/metadata.tsv"
        fields = "".join(f"  {k}: {json.dumps(v, ensure_ascii=False)}\n" for k, v in entry.items())
        with Path(self.log_dir, "projector_config.pbtxt").open("a", encoding="utf-8") as file:
            file.write(f"embeddings {{\n{fields}}}\n")

    def add_graph(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Raise, since this needs TorchScript. `lucid.visual` draws graphs."""
        raise NotImplementedError(lacks("SummaryWriter.add_graph"))

    def add_video(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(lacks("SummaryWriter.add_video"))

    def add_mesh(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(lacks("SummaryWriter.add_mesh"))

    def flush(self) -> None:
        for writer in self._writers.values():
            writer.flush()

    def close(self) -> None:
        """Write everything out. Adding more starts a new file."""
        while self._writers:
            self._writers.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _logarithmic_edges() -> list[float]:
    """From 1e-12 to 1e20 on both sides of 0, each bin a tenth wider than the last."""
    positive = (1e-12 * 1.1 ** np.arange(774)).tolist()
    return [-edge for edge in reversed(positive)] + [0.0, *positive]
