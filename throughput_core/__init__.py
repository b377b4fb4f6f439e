"""What training and scoring share: the sample, its features, the forest and the model file."""
