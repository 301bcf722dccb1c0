"""The papers' equations for one image at a time, written as they read, and slowly."""

import math

import numpy as np

FLOOR = 1e-6


def cosine(a, b):
    lengths = math.sqrt(a @ a) * math.sqrt(b @ b)
    return a @ b / lengths if lengths else 0.0


def softmax(values):
    odds = [math.exp(value) for value in values]
    return np.array([each / sum(odds) for each in odds])


def first_best(values):
    return list(values).index(max(values))


def literal_mote(features, prototypes, owner, row=5, gamma=None):
    """Equations 9 to 12 and section 4.4. `row` is a row of Table 3."""
    reliable, confidences = [], []
    for expert, feature in enumerate(features):
        scores = [cosine(feature, prototype) for prototype in prototypes]
        z1, *rest = sorted(scores, reverse=True)
        s = (z1 - rest[0]) / z1 if rest and z1 > 0 else 0
        weight = {1: 1, 2: 1, 3: z1, 4: s, 5: z1 + (z1 if gamma is None else gamma) * s}[row]
        confidences.append(z1)
        if row == 1 or owner[first_best(scores)] == expert:
            reliable.append(max(weight, FLOOR) * feature)
    if reliable:
        mixed = sum(reliable)
    elif -1 in owner:
        mixed = sum(max(z1, FLOOR) * feature for z1, feature in zip(confidences, features, strict=True))
    else:
        mixed = features[first_best(confidences)]
    return np.array([cosine(mixed, prototype) for prototype in prototypes])


def literal_merged_prototype(means, prototypes, owner):
    """Figure 6. `means` holds the new class's mean under each adapter."""
    maxima = [
        max(
            cosine(mean, prototype) for prototype, its in zip(prototypes, owner, strict=True) if its == expert
        )
        for expert, mean in enumerate(means)
    ]
    return sum(weight * mean for weight, mean in zip(softmax(maxima), means, strict=True))


def literal_tuna(features, head, universal=None):
    """The poster's two equations. Gives the chosen adapter, and the sum that the answer maximises."""

    def predict(feature):
        return softmax([20 * cosine(feature, row) for row in head])

    chosen = first_best([sum(p * math.log(p) for p in predict(feature)) for feature in features])
    return chosen, predict(features[chosen]) + (0 if universal is None else predict(universal))


def literal_universal(values):
    """One element of the universal adapter, from that element of each task's."""
    sign = np.sign(sum(values))
    return sign * max((abs(value) for value in values if np.sign(value) == sign), default=0)
