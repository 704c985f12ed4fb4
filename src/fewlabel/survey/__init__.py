"""What the labels and the layout of the pool say together: classes, their mix, accuracy, and foreign items."""
