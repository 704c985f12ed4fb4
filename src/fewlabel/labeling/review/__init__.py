"""`fewlabel review`: a local page for labeling suggestions and checking predictions."""
