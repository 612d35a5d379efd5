"""Training frameworks, and the files that they write."""

import accelerate
import lightning
import safetensors.torch
import skorch
import torch
import torchmetrics
from support import case, classes, classifier, flat, normal
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util import tensor_util
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset
from torch.utils.tensorboard import SummaryWriter


def batches():
    return DataLoader(TensorDataset(*classes()), batch_size=8)


class Task(lightning.LightningModule):
    def __init__(self, rate=0.02):
        super().__init__()
        self.save_hyperparameters()
        self.net, self.example_input_array = classifier(), torch.zeros(2, 8)
        kinds = [torchmetrics.Accuracy, torchmetrics.F1Score, torchmetrics.AUROC]
        self.scores = torchmetrics.MetricCollection([k("multiclass", num_classes=3) for k in kinds])

    def forward(self, points):
        return self.net(points)

    def training_step(self, batch):
        self.log("loss", loss := cross_entropy(self(batch[0]), batch[1]), on_epoch=True)
        return loss

    def validation_step(self, batch):
        self.scores.update(self(batch[0]), batch[1])
        self.log_dict(self.scores)

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), self.hparams.rate)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)]


@case()
def lightning_resumes(folder):
    def fit(epochs, **options):
        trainer = lightning.Trainer(
            max_epochs=epochs, default_root_dir=folder, accelerator="cpu", gradient_clip_val=1,
            log_every_n_steps=1, enable_progress_bar=False,
        )  # fmt: skip
        trainer.fit(Task(), batches(), batches(), **options)
        return trainer

    whole, resumed = fit(2), fit(2, ckpt_path=fit(1).checkpoint_callback.best_model_path)
    assert torch.equal(flat(whole.model.parameters()), flat(resumed.model.parameters()))
    loaded = Task.load_from_checkpoint(resumed.checkpoint_callback.best_model_path)
    summary = lightning.pytorch.utilities.model_summary.ModelSummary(loaded)
    return {
        **resumed.callback_metrics,
        "weights": flat(loaded.parameters()),
        "logged": [e.value for e in EventAccumulator(whole.log_dir).Reload().Scalars("loss_step")],
        "flops": [summary.total_flops, sum(summary.flop_counts["net"].values())],
    }


@case()
def accelerate_trains_and_restores(folder):
    accelerator, model = (
        accelerate.Accelerator(cpu=True, gradient_accumulation_steps=2),
        classifier(),
    )
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    model, optimizer, loader = accelerator.prepare(model, optimizer, batches())

    def epoch():
        for points, labels in loader:
            with accelerator.accumulate(model):
                accelerator.backward(cross_entropy(model(points), labels))
                if accelerator.sync_gradients:
                    accelerator.clip_grad_norm_(model.parameters(), 1)
                optimizer.step()
                optimizer.zero_grad()
        return flat(model.parameters())

    epoch()
    accelerator.save_state(folder)
    second = epoch()
    accelerator.load_state(folder)
    assert torch.equal(epoch(), second)
    with accelerate.init_empty_weights():
        empty = torch.nn.Sequential(torch.nn.Linear(8, 16))
    accelerate.load_checkpoint_in_model(empty, str(folder / "model.safetensors"), {"": "cpu"})
    return {"weights": second, "filled": flat(empty.parameters())}


@case()
def skorch_fits(folder):
    points, labels = (tensor.numpy() for tensor in classes())
    net = skorch.NeuralNetClassifier(
        classifier(), criterion=torch.nn.CrossEntropyLoss, max_epochs=3, batch_size=8, lr=0.1
    )
    net.fit(points, labels).save_params(f_params=folder / "net.pt")
    net.load_params(f_params=folder / "net.pt")
    return {"chances": net.predict_proba(points), "losses": net.history[:, "valid_loss"]}


@case(tolerance=0)
def safetensors_files(folder):
    values = normal("values", 3, 4) * 50
    kinds = ["bfloat16", "bool", "float16", "float32", "float64", "int64", "int8"]
    tensors = {kind: values.to(getattr(torch, kind), copy=True) for kind in kinds}
    safetensors.torch.save_file(tensors | {"empty": values[:0].clone()}, path := folder / "a")
    results = {name: t.double() for name, t in safetensors.torch.load_file(path).items()}
    with safetensors.safe_open(path, "pt") as file:
        results["slice"] = file.get_slice("float32")[1:, :2]
    tied = torch.nn.Sequential(classifier(), classifier())
    tied[1][0].weight = tied[0][0].weight
    safetensors.torch.save_model(tied, folder / "tied")
    safetensors.torch.load_model(tied, folder / "tied")
    return results | {
        "bytes": list(path.read_bytes()),
        "from bytes": safetensors.torch.load(path.read_bytes())["bfloat16"].float(),
        "tied": list((folder / "tied").read_bytes()),
    }


@case(tolerance=1e-6)
def tensorboard_events(folder):
    values = normal("values", 10, 3, 4, 5).double().sigmoid().float()
    with SummaryWriter(folder) as writer:
        writer.add_scalar("number", values[0, 0, 0, 0], 3)
        writer.add_histogram("spread", values - 0.5, 3)
        writer.add_image("grey", values[0, 0], dataformats="HW")
        writer.add_images("grid", values)
        writer.add_text("note", "naïve")
        writer.add_audio("sound", values.flatten())
        writer.add_pr_curve("curve", values[0] > 0.5, values[1])
        writer.add_hparams({"rate": 0.5, "name": "a", "on": True}, {"score": 2}, run_name="run")
    events, run = EventAccumulator(str(folder)).Reload(), EventAccumulator(str(folder / "run"))
    spread = events.Histograms("spread")[0].histogram_value
    settings = run.Reload().SummaryMetadata("_hparams_/session_start_info").plugin_data.content
    return {
        "number": [events.Scalars("number")[0].step, events.Scalars("number")[0].value],
        "spread": [spread.num, spread.sum, *spread.bucket_limit, *spread.bucket],
        "pictures": [events.Images(tag)[0].encoded_image_string.hex() for tag in ("grey", "grid")],
        "note": events.Tensors("note/text_summary")[0].tensor_proto.string_val[0].decode(),
        "sound": events.Audio("sound")[0].encoded_audio_string.hex(),
        "curve": tensor_util.make_ndarray(events.Tensors("curve")[0].tensor_proto),
        "settings": sorted(settings),
        "score": run.Scalars("score")[0].value,
    }
