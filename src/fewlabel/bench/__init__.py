"""`fewlabel bench`: methods compared on the same splits, under the papers' protocols or shorter ones."""
