"""Pretrained encoders: the folder that holds one, and the network for each kind of data."""
