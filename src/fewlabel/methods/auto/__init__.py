"""The default method and its survey, which also gives the other methods their class mix and their estimate.

`findings` is the way in. `survey` labels the pool without training, and `estimate` says how well.
"""
