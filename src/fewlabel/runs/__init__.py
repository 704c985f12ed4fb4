"""What a run stores beside its model, and what is made of that alone. None of it imports PyTorch."""
