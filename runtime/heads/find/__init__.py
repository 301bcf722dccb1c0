"""Finding the things in a picture, and naming each."""
