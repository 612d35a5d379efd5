"""`lucid.visual.draw_graph`."""

import shutil
from xml.etree import ElementTree

import pytest

import lucid
from lucid import nn
from lucid.visual import draw_graph

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")


def texts(graph):
    picture = ElementTree.fromstring(graph._repr_svg_())
    return [element.text for element in picture.iter("{http://www.w3.org/2000/svg}text")]


@needs_graphviz
def test_shows_names_shapes_and_fused_groups():
    model = nn.Linear(2, 70_000)
    shown = texts(draw_graph(model(lucid.ones(1, 2)).exp().log(), params=model))
    assert {"weight", "(70000, 2)", "Linear", "(1, 70000)", "fused: log and exp"} <= set(shown)


@needs_graphviz
@pytest.mark.parametrize("name", ['a"] b -> c ["', "<b>&amp;</b>", r"\N\G\l", "权重", "end\\"])
def test_names_stay_text(name):
    x = lucid.ones(1, requires_grad=True)
    assert sorted(texts(draw_graph(x.exp(), params={name: x}))) == sorted(
        [name, "Exp", "(1,)", "(1,)"]
    )


@needs_graphviz
@pytest.mark.parametrize(
    "name, start", [("a.PNG", b"\x89PNG"), ("a.svg", b"<?xml"), ("a.dot", b"digraph")]
)
def test_the_extension_chooses_the_format(name, start, tmp_path):
    draw_graph(lucid.ones(1, requires_grad=True).exp(), tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)


def test_errors(tmp_path, monkeypatch):
    y = lucid.ones(1, requires_grad=True).exp()
    with pytest.raises(ValueError, match="does not require grad"):
        draw_graph(y.detach())
    with pytest.raises(ValueError, match="has 2 nodes"):
        draw_graph(y, max_nodes=1)
    with pytest.raises(ValueError, match="got 'pdf'"):
        draw_graph(y, tmp_path / "graph.pdf")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RuntimeError, match="Install Graphviz"):
        draw_graph(y, tmp_path / "graph.svg")
    assert not list(tmp_path.iterdir())
