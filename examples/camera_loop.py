"""Use the classifier in your own loop: python examples/camera_loop.py BUNDLE [VIDEO]

A new bundle that is installed in BUNDLE meanwhile takes over between two frames.
"""

import sys

import cv2

from mote_edge import Classifier

camera = cv2.VideoCapture(sys.argv[2] if len(sys.argv) > 2 else 0)
with Classifier(sys.argv[1], watch=True, on_event=print) as classifier:
    previous = None
    while (frame := camera.read()[1]) is not None:
        prediction = classifier.classify(frame)
        answer = prediction.label or prediction.state  # "unknown" and "empty" have no label
        if answer != previous:
            print(f"{answer} ({prediction.confidence:.0%})")
        previous = answer
camera.release()
