"""Gradients of recorded computations."""

from lucid._graph.modes import enable_grad, inference_mode, no_grad, set_grad_enabled
from lucid._publishing import publish as _publish
from lucid.autograd import _batched as _batched  # these two register their kinds of array
from lucid.autograd import _dual as _dual
from lucid.autograd import _patterns as _patterns  # fills the table of fusion patterns
from lucid.autograd import forward_ad, function, functional
from lucid.autograd._anomaly import detect_anomaly, is_anomaly_enabled, set_detect_anomaly
from lucid.autograd._calls import backward, grad
from lucid.autograd._diagnosis import GradcheckError
from lucid.autograd._engine import after_backward
from lucid.autograd._explain import GraphNode, explain, graph_nodes
from lucid.autograd._function import Function
from lucid.autograd._gradcheck import gradcheck, gradgradcheck

__all__ = [
    "Function",
    "GradcheckError",
    "GraphNode",
    "after_backward",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "explain",
    "forward_ad",
    "function",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "graph_nodes",
    "inference_mode",
    "is_anomaly_enabled",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
]  # fmt: skip

_publish(__name__)
