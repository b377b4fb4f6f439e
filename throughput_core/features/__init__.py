"""The one definition of the features, for training and scoring alike."""
