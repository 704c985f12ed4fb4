"""What a run says about itself: the report page and the model card. Both are built from the record alone."""
