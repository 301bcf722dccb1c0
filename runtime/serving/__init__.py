"""A bundle at work: from a picture to its answer, and from one bundle to the next."""
