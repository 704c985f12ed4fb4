"""Using a trained model. It needs neither the methods nor the training loop."""
