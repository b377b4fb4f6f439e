"""Everything that predicts, behind the one `Predictor` interface."""
