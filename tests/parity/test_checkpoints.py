"""Files pass between the two libraries."""

import datetime
import http

import pytest
import safetensors.torch
import torch

import lucid

DTYPES = ["bool", "uint8", "uint16", "int8", "int16", "int32", "int64", "float16", "bfloat16"]
DTYPES += ["float32", "float64", "complex64", "complex128"]


def views(library, dtype):
    base = library.arange(24).reshape(2, 3, 4).to(getattr(library, dtype))
    found = [base, base.permute(2, 0, 1), base[1, :, 1::2], base[0, 0].expand(2, 4), base[1, 2, 3]]
    return {str(index): view for index, view in enumerate([*found, base[:0]])}


def summary(state):
    return {
        name: (str(t.dtype).split(".")[1], tuple(t.shape), t.tolist()) for name, t in state.items()
    }


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("protocol", [2, 4])
@pytest.mark.parametrize("dtype", DTYPES)
def test_pytorchs_files_open_here(dtype, protocol, zipped, tmp_path):
    theirs = views(torch, dtype)
    options = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": zipped}
    torch.save(theirs, tmp_path / "a.pt", **options)
    assert summary(lucid.load(tmp_path / "a.pt")) == summary(theirs)


def test_lazy_flags_attributes_and_float8(tmp_path):
    z, noted = torch.tensor([1 + 2j]), torch.ones(1)
    noted.note = "kept beside the tensor"
    small = torch.tensor([0.5, -3]).to(torch.float8_e4m3fn)
    torch.save(
        [z, z.conj(), z.clone().conj().imag, noted, small, torch.__version__], tmp_path / "a.pt"
    )
    *tensors, version = lucid.load(tmp_path / "a.pt")
    assert [t.tolist() for t in tensors] == [[1 + 2j], [1 - 2j], [-2], [1], [0.5, -3]]
    assert version == torch.__version__


@pytest.mark.parametrize("zipped", [True, False])
def test_a_date_and_an_enum_beside_the_weights(zipped, tmp_path):
    notes = {
        "when": datetime.datetime(2024, 1, 2, 3, tzinfo=datetime.UTC),
        "how": http.HTTPStatus.OK,
    }
    torch.save([torch.ones(1), notes], tmp_path / "a.pt", _use_new_zipfile_serialization=zipped)
    weight, loaded = lucid.load(tmp_path / "a.pt")
    assert weight.tolist() == [1] and repr(loaded) == repr(notes)


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: torch.nn.Linear(1, 1), r"torch\.nn\.modules\.linear\.Linear.*state_dict"),
        (lambda: torch.ones(2, 2, 2).to_sparse(), "sparse"),
    ],
)
def test_what_is_not_plain_data_is_named(make, message, tmp_path):
    torch.save(make(), tmp_path / "a.pt")
    with pytest.raises(lucid.LoadError, match=message):
        lucid.load(tmp_path / "a.pt")


@pytest.mark.parametrize("dtype", DTYPES[:-1])
def test_flat_files_open_in_pytorch(dtype, tmp_path):
    lucid.save(views(lucid, dtype), tmp_path / "a.safetensors")
    expected = summary(views(torch, dtype))
    assert summary(safetensors.torch.load_file(tmp_path / "a.safetensors")) == expected
    assert summary(torch.load(tmp_path / "a.safetensors")) == expected


def test_tied_models_load_strictly_in_both_directions(tmp_path):
    def tied(nn):
        model = nn.Sequential(nn.Embedding(3, 2), nn.BatchNorm1d(2), nn.Linear(2, 3))
        model[2].weight = model[0].weight
        return model

    theirs, ours, again = tied(torch.nn), tied(lucid.nn), tied(torch.nn)
    safetensors.torch.save_model(theirs, tmp_path / "a")
    ours.load_state_dict(lucid.load(tmp_path / "a"))
    lucid.save(ours.state_dict(), tmp_path / "b")
    again.load_state_dict(safetensors.torch.load_file(tmp_path / "b"))
    assert summary(again.state_dict()) == summary(theirs.state_dict())
