"""The pass that inspects. It is the same for any products."""

from mote_edge.export.builder import WeightsFile
from mote_edge.export.cnn_graphs import CnnGraph, FeatureMap
from mote_edge.models.backbone.backbone import Backbone

_STAGES = (2, 4)


class SurfaceGraph(CnnGraph):
    """A token joins the CNN's maps of strides 8 and 16, each a little blurred and of unit length."""

    def __init__(self, backbone: Backbone, precision: str, weights: WeightsFile | None = None) -> None:
        super().__init__(backbone, precision, weights)
        g, maps = self._g, self._maps(*_STAGES)
        side, parts = maps[-1].side, []
        for value, channels, own_side in maps:
            step = [own_side // side] * 2
            on_grid = (
                g.op("AveragePool", value, kernel_shape=step, strides=step) if own_side > side else value
            )
            smooth = g.op("AveragePool", on_grid, kernel_shape=[3, 3], pads=[1] * 4)
            parts.append(self._unit(self._tokens(FeatureMap(smooth, channels, side))))
        self._output("tokens", g.op("Concat", *parts, axis=2), side**2, width=sum(e.channels for e in maps))
