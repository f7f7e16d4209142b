"""Each tagger's inputs and forward pass, and the model file."""
