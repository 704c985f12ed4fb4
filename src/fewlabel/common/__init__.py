"""Plumbing that every part needs: errors, settings, progress and safe writing. None of it imports PyTorch."""
