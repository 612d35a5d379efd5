import gzip
import hashlib
import http.server
import io
import os
import pickle
import random
import struct
import tarfile
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from serialization.support import mutate_bytes

import lucid
from lucid import datasets
from lucid import transforms as T
from lucid.data import DataLoader, default_collate

PIXELS = np.arange(3 * 28 * 28).reshape(3, 28, 28).astype(np.uint8)
ROWS = (np.arange(2 * 3072) % 251).reshape(2, 3072).astype(np.uint8)


def idx(array):
    return struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.tobytes()


MNIST_FILES = {
    "t10k-images-idx3-ubyte": idx(PIXELS),
    "t10k-labels-idx1-ubyte": idx(np.array([7, 0, 9], np.uint8)),
}
CIFAR_FILES = {
    datasets.CIFAR10: {
        "batches.meta": {"label_names": ["cat", "dog"]},
        **{f"data_batch_{n}": {"data": ROWS, "labels": [1, 0]} for n in range(1, 6)},
    },
    datasets.CIFAR100: {
        "meta": {"fine_label_names": ["cat", "dog"]},
        "train": {"data": ROWS, "fine_labels": [1, 0], "coarse_labels": [0, 0]},
    },
}


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def cifar_files(kind):
    files = CIFAR_FILES[kind].items()
    return {f"{kind.base_folder}/{name}": pickle.dumps(value, 2) for name, value in files}


def archive(files):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w:gz") as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return file.getvalue()


@pytest.mark.parametrize("folder", ["", "MNIST", "MNIST/raw"])
@pytest.mark.parametrize("suffix, pack", [("", bytes), (".gz", gzip.compress), (".gz", bytes)])
def test_mnist_from_a_folder(folder, suffix, pack, tmp_path):
    write(tmp_path / folder, {name + suffix: pack(data) for name, data in MNIST_FILES.items()})
    dataset = datasets.MNIST(tmp_path, train=False, target_transform=str)
    image, label = dataset[2]
    assert (len(dataset), image.mode, label) == (3, "L", "9")
    assert_array_equal(image, PIXELS[2])


@pytest.mark.parametrize(
    "images, message",
    [
        (None, "download=True"),
        (b"<html>", "starts with b'<html>'"),
        (idx(PIXELS)[:-1], "length does not fit"),
        (gzip.compress(idx(PIXELS))[:-9], "not a whole IDX file"),
        (idx(PIXELS)[:4] + b"\xff" * 12, "beyond the limit"),
        (idx(PIXELS[:2]), "2 images, and 3 labels"),
    ],
    ids=range(6),
)
def test_bad_mnist_files(images, message, tmp_path):
    files = MNIST_FILES | {"t10k-images-idx3-ubyte": images}
    write(tmp_path, {name: data for name, data in files.items() if data})
    with pytest.raises(RuntimeError, match=message):
        datasets.FashionMNIST(tmp_path, train=False)


@pytest.mark.parametrize("kind, length", [(datasets.CIFAR10, 10), (datasets.CIFAR100, 2)])
@pytest.mark.parametrize("packed", [False, True])
def test_cifar(kind, length, packed, tmp_path):
    files = cifar_files(kind)
    root = write(
        tmp_path / "root", {kind.filename: archive(files | {"../escape": b""})} if packed else files
    )
    dataset = kind(root)
    image, label = dataset[1]
    assert (len(dataset), label, dataset.class_to_idx) == (length, 0, {"cat": 0, "dog": 1})
    assert image.getpixel((5, 1)) == tuple(ROWS[1, [37, 1024 + 37, 2048 + 37]])
    assert os.listdir(tmp_path) == ["root"]


def test_cifar_as_python_2_pickled_it(tmp_path):
    def text(value):
        return b"T" + struct.pack("<i", len(value)) + value

    dtype = b"cnumpy\ndtype\n" + text(b"u1") + b"K\0K\x01\x87R(K\x03" + text(b"|") + b"NNNtb"
    start = (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85" + text(b"b") + b"\x87R"
    )
    array = start + b"(K\x01K\x02M\0\x0c\x86" + dtype + b"\x89" + text(ROWS.tobytes()) + b"tb"
    batch = b"\x80\x02}(" + text(b"data") + array + text(b"labels") + b"](K\x01K\0eu."
    meta = pickle.dumps({"label_names": ["a", "b"]})
    dataset = datasets.CIFAR10(write(tmp_path, {"test_batch": batch, "batches.meta": meta}), False)
    assert_array_equal(dataset.data.transpose(0, 3, 1, 2).reshape(2, -1), ROWS)


def test_a_cut_cifar_archive(tmp_path):
    kind = datasets.CIFAR100
    with pytest.raises(RuntimeError, match="not a whole archive"):
        kind(write(tmp_path, {kind.filename: archive(cifar_files(kind))[:-6]}))


@pytest.mark.parametrize("channels", [1, 3])
def test_a_batch_made_at_once_equals_one_made_through_pillow(channels, tmp_path):
    write(tmp_path, MNIST_FILES | cifar_files(datasets.CIFAR100))
    steps = [T.ToTensor(), T.Normalize([0.1, 0.2, 0.3][:channels], 0.5)]
    kind = datasets.MNIST if channels == 1 else datasets.CIFAR100
    fast = kind(tmp_path, channels == 3, T.Compose(steps))
    slow = kind(tmp_path, channels == 3, T.Compose([Image.Image.copy, *steps]))
    assert slow.__getbatch__(np.arange(2)) is NotImplemented
    expected = next(iter(DataLoader(slow, 2)))
    for batch in (fast.__getbatch__(np.arange(2)), default_collate([fast[0], fast[1]])):
        for got, wanted in zip(batch, expected, strict=True):
            assert_allclose(got.numpy(), wanted.numpy(), rtol=1e-6, strict=True)


@pytest.fixture
def server(monkeypatch):
    """Serve `server.files` on loopback. A path under /cut/ stops half way."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            body = server.files.get(self.path.removeprefix("/cut"))
            if body is None:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if self.path.startswith("/cut") else body)

        def log_message(self, *args):
            pass

    monkeypatch.setenv("no_proxy", "*")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests = {}, 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def local_mnist(server, folders):
    packed = {f"{name}.gz": gzip.compress(data) for name, data in MNIST_FILES.items()}
    server.files = {f"/good/{name}": data for name, data in packed.items()}
    server.files |= {f"/wrong/{name}": b"<html>" for name in packed}

    class Local(datasets.MNIST):
        mirrors = tuple(f"{server.url}/{folder}/" for folder in folders)
        resources = tuple((name, hashlib.md5(data).hexdigest()) for name, data in packed.items())

    return Local


def test_a_download_tries_each_mirror_and_happens_once(server, tmp_path, capsys):
    kind = local_mnist(server, ["absent", "wrong", "good"])
    for _ in range(2):
        assert kind(tmp_path, train=False, download=True).targets.tolist() == [7, 0, 9]
    assert server.requests == 6 and "100%" in capsys.readouterr().err


def test_a_failed_download_says_why_and_leaves_no_file(server, tmp_path):
    kind = local_mnist(server, ["absent", "wrong", "cut/good"])
    with pytest.raises(RuntimeError, match=r"(?s)404.*MD5 checksum is.*closed after"):
        kind(tmp_path, train=False, download=True)
    assert os.listdir(tmp_path / "Local" / "raw") == []


def test_a_download_replaces_a_damaged_archive(server, tmp_path):
    server.files["/cifar"] = data = archive(cifar_files(datasets.CIFAR100))

    class Local(datasets.CIFAR100):
        url, tgz_md5 = f"{server.url}/cifar", hashlib.md5(data).hexdigest()

    write(tmp_path, {Local.filename: data[:50]})
    assert [len(Local(tmp_path, download=True)) for _ in range(2)] == [2, 2]
    assert server.requests == 1


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def test_image_folder_takes_folders_as_people_keep_them(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6  # the camera was on its side
    files = {
        "cat/A.JPG": encoded(Image.new("RGB", (4, 2), "white"), "JPEG", exif=turned),
        "cat/cmyk.jpeg": encoded(Image.new("CMYK", (1, 1), (0, 0, 0, 255)), "JPEG"),
        "cat/more/grey.png": encoded(Image.new("L", (1, 1), 9)),
        "dög 2/alpha.Png": encoded(Image.new("RGBA", (1, 1), (255, 0, 0, 0))),
        "dög 2/deep.png": encoded(Image.fromarray(np.full((1, 1), 0x8080, np.uint16))),
        "dög 2/palette.gif": encoded(Image.new("P", (1, 1), 0), "GIF", transparency=0),
    }
    clutter = [".DS_Store", "notes.txt", "cat/._A.JPG", "cat/Thumbs.db", "cat/b.HEIC"]
    clutter += [".ipynb_checkpoints/a.png", "__MACOSX/cat/a.png", "cat/.cache/a.png"]
    write(tmp_path, files | dict.fromkeys(clutter, b""))
    (tmp_path / "cat" / "loop").symlink_to(tmp_path)
    with pytest.warns(UserWarning, match=r"left out 1 .*b\.HEIC"):
        dataset = datasets.ImageFolder(tmp_path)
    assert dataset.classes == ["cat", "dög 2"] and dataset.targets == [0, 0, 0, 1, 1, 1]
    images = [image for image, _ in dataset]
    assert images[0].size == (2, 4)
    levels = [255, 0, 9, 255, 128, 255]
    assert [image.getpixel((0, 0)) for image in images] == [(level,) * 3 for level in levels]


def test_image_folder_errors_name_the_place(tmp_path):
    with pytest.raises(FileNotFoundError, match="no class folders"):
        datasets.ImageFolder(tmp_path)
    cut = encoded(Image.fromarray(PIXELS[0]))[:-40]
    write(tmp_path, {"a/cut.png": cut, "b/notes.txt": b""})
    with pytest.raises(FileNotFoundError, match=r"b' ends in"):
        datasets.ImageFolder(tmp_path)
    with pytest.raises(OSError, match=r"cut\.png"):
        datasets.ImageFolder(tmp_path, allow_empty=True)[0]


def small_cifar():
    batch = {"data": ROWS[:1] * 0, "fine_labels": [1]}
    return {"meta": pickle.dumps({"fine_label_names": ["a", "b"]}), "train": pickle.dumps(batch)}


FUZZED = {
    "idx": (lambda root: datasets.MNIST(root, False), MNIST_FILES),
    "gzipped idx": (
        lambda root: datasets.MNIST(root, False),
        {name: gzip.compress(data, mtime=0) for name, data in MNIST_FILES.items()},
    ),
    "cifar": (datasets.CIFAR100, small_cifar()),
    "cifar archive": (
        datasets.CIFAR100,
        {datasets.CIFAR100.filename: archive(cifar_files(datasets.CIFAR100))},
    ),
    **{
        kind: (datasets.ImageFolder, {f"a/1.{kind}": encoded(Image.new("RGB", (3, 2)), kind)})
        for kind in ("png", "jpeg", "gif", "bmp", "tiff")
    },
}


@pytest.mark.filterwarnings("ignore")  # Pillow's, about damaged tags and large sizes
@pytest.mark.parametrize("case", FUZZED)
def test_damaged_files_load_or_are_named_in_an_error(case, tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10**5)
    (make, files), rng = FUZZED[case], random.Random(case)
    for _ in range(int(os.environ.get("LUCID_FUZZ_ROUNDS", "100"))):
        name = rng.choice(list(files))
        write(tmp_path, files | {name: mutate_bytes(files[name], rng)})
        try:
            make(tmp_path)[0]
        except (RuntimeError, OSError) as error:
            assert str(tmp_path) in str(error)


def test_fake_data_is_repeatable():
    dataset = datasets.FakeData(3, (3, 4, 5), transform=T.ToTensor())
    images = [image for image, _ in dataset]
    assert images[0].shape == (3, 4, 5) and len(images) == 3
    assert lucid.equal(images[1], dataset[1][0]) and not lucid.equal(images[0], images[1])
