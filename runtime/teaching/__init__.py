"""Learning classes on the device, from the graph that it runs anyway."""
