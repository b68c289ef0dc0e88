"""The aligned timeline, cut down to what a page or a figure can hold."""
