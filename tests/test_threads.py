"""Classifiers that share a process."""

import threading

from threadpoolctl import threadpool_info, threadpool_limits

from mote_edge import Classifier
from tests.miniatures import picture


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def test_two_classifiers_on_two_threads_leave_the_blas_as_it_was(bundle):
    """The first to start deciding also ends first, so that the second saw a limit of one at its start."""
    first_in, second_in, first_out, second_out = (threading.Event() for _ in range(4))

    def classify(entered, wait_for, done):
        def rule(features, knowledge):
            entered.set()
            assert wait_for.wait(30)
            return features.class_token @ knowledge.frozen_prototypes.T

        with Classifier(bundle, rule=rule) as classifier:
            classifier.classify(picture("red"))
        done.set()

    with threadpool_limits(2, "blas"):
        first = threading.Thread(target=classify, args=(first_in, second_in, first_out))
        first.start()
        assert first_in.wait(30)
        classify(second_in, first_out, second_out)
        first.join()
        assert blas_threads() == {2}
