"""A folder for each job that the device does with features: labelling and finding."""
