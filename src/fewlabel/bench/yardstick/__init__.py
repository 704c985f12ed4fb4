"""`fewlabel bench yardstick`: the default method beside its peers, on the kinds of data that users have."""
