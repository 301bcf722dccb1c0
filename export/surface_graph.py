"""The pass that inspects. It is the same for any products."""

import cv2
import numpy as np

from mote_edge.export.builder import WeightsFile
from mote_edge.export.cnn_graphs import CnnGraph, FeatureMap
from mote_edge.models.backbone.backbone import Backbone
from mote_edge.runtime.heads.inspect.surface import SIDE, STRIDE
from mote_edge.runtime.system.types import Floats

_STAGES = (2, 4, 5)
_BLUR = 0.8
"""In tokens."""


class SurfaceGraph(CnnGraph):
    """A token joins the CNN's maps of strides 8, 16 and 32, each a little blurred and of unit length."""

    def __init__(self, backbone: Backbone, precision: str, weights: WeightsFile | None = None) -> None:
        super().__init__(backbone, precision, weights)
        g, maps, side, parts = self._g, self._maps(*_STAGES), SIDE // STRIDE, []
        for value, channels, own_side in maps:
            rows = _resampling(own_side, side)
            on_grid = g.op(
                "MatMul", g.constant(rows, np.float32), g.op("MatMul", value, g.constant(rows.T, np.float32))
            )
            parts.append(self._unit(self._tokens(FeatureMap(on_grid, channels, side))))
        self._output("tokens", g.op("Concat", *parts, axis=2), side**2, width=sum(e.channels for e in maps))


def _resampling(before: int, after: int) -> Floats:
    """Give the [after, before] matrix that blurs a map's rows, and brings them to another number."""
    side = min(before, after)
    rows = cv2.resize(np.eye(before), (before, side), interpolation=cv2.INTER_AREA)
    rows = cv2.GaussianBlur(rows, (1, 3), 0, sigmaY=_BLUR, borderType=cv2.BORDER_REPLICATE)
    return np.asarray(cv2.resize(rows, (before, after)), np.float64).round(4)
