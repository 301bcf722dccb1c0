"""The cascade, on saved features that have the outputs of every pass."""

import numpy as np

from mote_edge.runtime.encoder.features import Features, end_to_end
from mote_edge.runtime.heads.label.cascade import Exit, mixed
from mote_edge.runtime.heads.label.class_statistics import ClassStatistics
from mote_edge.runtime.heads.label.left_out import has_spread
from mote_edge.runtime.heads.label.rules import Rule, Scored, Scorer


def deployed_scorer(rule: Rule, stats: ClassStatistics) -> Scorer:
    """Score as an exported bundle does, which lets the small pass answer first if it has one."""
    if not (rule.method.routed and (small := stats.small) and has_spread(small)):
        return rule.scorer(stats)
    first = Exit(
        small,
        small.clusters.descriptor.means[:0],
        np.zeros(0, np.int64),
        eager=rule.eager,
        patient=rule.patient,
    )
    full, route = rule.method.scorer(rule, stats), rule.routing(stats)

    def score(features: Features) -> Scored:
        assert features.small is not None
        guess, (scores, kept, _) = first(end_to_end(features.small)), full(features)
        scores = mixed(guess, range(len(scores)), features, scores)
        if (hands := features.handedness) is not None:
            scores = stats.twins(scores, hands.__getitem__)
        if route:
            scores, kept = route(scores, features.of_experts)
        twinned = np.array([bool(stats.twins.of(best)) for best in guess.scores.argmax(axis=1)])
        stands = (guess.stands & ~twinned)[:, None]
        return Scored(np.where(stands, guess.scores, scores), kept & ~stands)

    return score
