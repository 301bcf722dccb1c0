"""mote-edge beside its peers, in one run: `make bench`."""
