"""Pictures that wait for a name: those of the page, and those that the model was not sure of."""
