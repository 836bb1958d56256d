"""Tables, the plot, and the page that shows one run."""
