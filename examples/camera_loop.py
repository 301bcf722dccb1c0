"""Use the classifier in your own loop: python examples/camera_loop.py BUNDLE [VIDEO]"""

import sys

import cv2

from mote_edge import Classifier

camera = cv2.VideoCapture(sys.argv[2] if len(sys.argv) > 2 else 0)
with Classifier(sys.argv[1]) as classifier:
    previous = None
    while (frame := camera.read()[1]) is not None:
        prediction = classifier.classify(frame)
        if prediction.label != previous:
            print(f"{prediction.label} ({prediction.confidence:.0%})")
        previous = prediction.label
camera.release()
